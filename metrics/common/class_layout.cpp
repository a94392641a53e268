#include "class_layout.h"

#include <algorithm>
#include <vector>

#include <c10/util/accumulate.h>

namespace metrics {
namespace {

/// Whether tensors of these shapes correspond element by element when
/// flattened. Comparing only their element counts would match [B, T] with
/// [T, B].
bool line_up(c10::IntArrayRef first, c10::IntArrayRef second) {
  auto a = first.vec();
  auto b = second.vec();
  std::erase(a, 1);
  std::erase(b, 1);
  const bool is_one_flat = a.size() < 2 || b.size() < 2;
  return is_one_flat ? c10::multiply_integers(a) == c10::multiply_integers(b)
                     : a == b;
}

/// The copy gives a batch of one picture the same layout, and so the same
/// rounding, as a batch of several.
at::Tensor moved_last(const at::Tensor& tensor, int64_t dimension) {
  return tensor.movedim(dimension, -1).contiguous();
}

}  // namespace

ClassLayout::ClassLayout(Task task, int64_t class_dim, std::string field)
    : task_(task), class_dim_(class_dim), field_(std::move(field)) {}

Samples ClassLayout::arrange(const at::Tensor& output,
                             const at::Tensor& target) const {
  if (task_ == Task::kMulticlass) {
    return as_multiclass(output, target);
  }
  return task_ == Task::kBinary ? as_binary(output, target)
                                : as_multilabel(output, target);
}

Samples ClassLayout::as_multiclass(const at::Tensor& output,
                                   const at::Tensor& target) const {
  const auto scores =
      class_dim_ == -1 ? output : moved_last(output, class_dim_of(output));
  const int64_t classes = scores.dim() == 0 ? 1 : scores.size(-1);
  if (classes > 1 && output.sizes() != target.sizes() &&
      line_up(scores.sizes().slice(0, scores.dim() - 1), target.sizes())) {
    return {.scores = scores.reshape({target.numel(), classes}),
            .labels = target.reshape({-1})};
  }

  if (!line_up(output.sizes(), target.sizes())) {
    refuse(
        output, target,
        c10::str("one label for each row, with the classes in dimension ",
                 class_dim_, R"(. If they are in another, set "class_dim")"));
  }
  if (scores.dim() > 1 && classes > 1) {
    refuse(output, target,
           R"(class numbers, not one-hot labels. If each score has a label of )"
           R"(its own, set "task" to "binary" or "multilabel")");
  }
  return as_binary(output, target);
}

Samples ClassLayout::as_binary(const at::Tensor& output,
                               const at::Tensor& target) const {
  if (!line_up(output.sizes(), target.sizes())) {
    refuse(output, target,
           R"(one label for each score, since "task" is "binary")");
  }
  return {.scores = output.reshape({target.numel(), 1}),
          .labels = target.reshape({-1})};
}

Samples ClassLayout::as_multilabel(const at::Tensor& output,
                                   const at::Tensor& target) const {
  const int64_t dimension = class_dim_of(output);
  const int64_t columns = output.size(dimension);
  if (output.dim() < 2 || columns == 0 || output.sizes() != target.sizes()) {
    refuse(output, target,
           R"(the same shape, with samples and labels, since "task" is )"
           R"("multilabel")");
  }
  return {.scores = moved_last(output, dimension).view({-1, columns}),
          .labels = moved_last(target, dimension).view({-1, columns})};
}

int64_t ClassLayout::class_dim_of(const at::Tensor& output) const {
  const int64_t lost = std::max<int64_t>(masked_ - 1, 0);
  const int64_t dimensions = output.dim() + lost;
  const int64_t dimension =
      class_dim_ < 0 ? class_dim_ + dimensions : class_dim_;
  if (dimension < 0 || dimension >= dimensions) {
    throw levin::Error(
        c10::str(R"("class_dim" is )", class_dim_, ", but the output has only ",
                 dimensions, dimensions == 1 ? " dimension" : " dimensions"));
  }
  if (dimension < masked_) {
    throw levin::Error(c10::str(
        "Step::mask covers dimension ", dimension,
        " of the output, which holds the classes. Expected a mask over the "
        "dimensions before it. To leave out single labels or pixels, give them "
        R"(the label that "ignore_index" names)"));
  }
  return dimension - lost;
}

void ClassLayout::refuse(const at::Tensor& output, const at::Tensor& target,
                         std::string_view expected) const {
  throw levin::Error(c10::str(
      "the output has the shape ", output.sizes(), " and the field \"", field_,
      "\" ", target.sizes(), masked_ > 0 ? ", after Step::mask" : "",
      ". Expected ", expected));
}

}  // namespace metrics
