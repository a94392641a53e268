#include "classes.h"

#include <ATen/core/Reduction.h>
#include <ATen/ops/nll_loss_forward.h>

namespace losses {
namespace {

bool lacks_only(int64_t dimension, const at::Tensor& output,
                const at::Tensor& labels) {
  std::vector<int64_t> rest = output.sizes().vec();
  rest.erase(rest.begin() + dimension);
  if (labels.dim() == output.dim()) {
    rest.insert(rest.begin() + dimension, 1);
  }
  return labels.sizes() == at::IntArrayRef(rest);
}

}  // namespace

int64_t ClassDimension::find(const at::Tensor& output,
                             const at::Tensor& labels) const {
  const int64_t last = output.dim() - 1;
  if (last < 1) {
    throw levin::Error(
        c10::str("the output has the shape ", output.sizes(),
                 ", expected a row of class scores for each sample"));
  }
  if (given_ && (*given_ > last || *given_ < -output.dim())) {
    throw levin::Error(
        c10::str("class_dim is ", *given_, ", but the output has the shape ",
                 output.sizes(),
                 ". Step::mask joins the dimensions that it covers, so then "
                 "count from the end, as in -1"));
  }

  std::vector<int64_t> fitting = {1, last};
  if (given_ || last == 1) {
    fitting = {c10::maybe_wrap_dim(given_.value_or(1), output.dim())};
  }
  std::erase_if(fitting, [&](int64_t dimension) {
    return labels.defined() && !lacks_only(dimension, output, labels);
  });

  if (fitting.empty()) {
    throw levin::Error(c10::str("the labels have the shape ", labels.sizes(),
                                ", expected that of the output, ",
                                output.sizes(),
                                ", without its dimension of classes"));
  }
  if (fitting.size() > 1 &&
      (!found_ || std::ranges::count(fitting, *found_) == 0)) {
    throw levin::Error(c10::str("the output has the shape ", output.sizes(),
                                ", so its classes may be in dimension 1 or in "
                                "the last. Set \"class_dim\""));
  }
  return fitting.size() > 1 ? found_.value_or(0) : fitting.front();
}

at::Tensor ClassDimension::moved_last(const at::Tensor& output,
                                      const at::Tensor& labels) {
  const int64_t dimension = find(output, labels);
  if (!given_ && output.dim() > 2) {
    found_ = dimension;
  }
  return dimension == output.dim() - 1 ? output : output.movedim(dimension, -1);
}

void ClassDimension::save(levin::StateDict& state) const {
  if (found_) {
    state.set_integer("class_dim", *found_);
  }
}

void ClassDimension::load(const levin::StateDict& state) {
  found_ = state.integer("class_dim");
}

Labels::Labels(const at::Tensor& labels, const at::Tensor& scores,
               int64_t ignore_index)
    : ignore_index_(ignore_index) {
  if (scores.size(-1) == 1) {
    throw levin::Error(
        "the output has one score for each label, expected one for each class");
  }

  const at::Tensor given =
      labels.reshape(scores.sizes().slice(0, scores.dim() - 1));
  numbers_ = given.to(at::kLong);
  if (given.is_floating_point()) {
    // A label such as 0.5 must fail, and not pass as class 0.
    numbers_ = numbers_.masked_fill(given.ne(numbers_),
                                    std::numeric_limits<int64_t>::min());
  }

  if (!numbers_.is_cpu()) {
    is_valid_ = numbers_.ge(0)
                    .logical_and(numbers_.lt(scores.size(-1)))
                    .logical_or(is_ignored());
    numbers_ = numbers_.masked_fill(is_valid_.logical_not(), ignore_index_);
  }
}

levin::LossSum Labels::negative_sum(const at::Tensor& scores,
                                    const at::Tensor& weights) const {
  try {
    const auto [sum, count] =
        at::nll_loss_forward(scores.flatten(0, -2), numbers_.flatten(), weights,
                             at::Reduction::Sum, ignore_index_);
    return {sum, count};
  } catch (const c10::IndexError& error) {
    // Looking for the label would be a read, which a compiled step refuses.
    throw levin::Error(c10::str(
        levin::message_of(error), " A label must be a whole number from 0 to ",
        scores.size(-1) - 1, ", or the ignore_index ", ignore_index_));
  }
}

at::Tensor Labels::checked(const at::Tensor& sum) const {
  return is_valid_.defined() ? nan_unless(is_valid_, sum) : sum;
}

}  // namespace losses
