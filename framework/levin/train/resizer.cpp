#include <ATen/ops/full.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <levin/core/tensors.h>
#include <levin/optim/optimizer_parts.h>
#include <levin/optim/resized_rows.h>
#include <levin/support/modules.h>
#include <levin/train/resizer.h>

namespace levin {

void Run::resize(std::string_view name, const at::Tensor& values,
                 at::IntArrayRef from) {
  resize(name, values, at::tensor(from, at::kLong));
}

namespace detail {
namespace {

/// What is wrong with the new rows, or nothing.
std::optional<std::string> problem_with(const at::Tensor& weight,
                                        const at::Tensor& values,
                                        const at::Tensor& from) {
  if (weight.dim() == 0 || weight.layout() != at::kStrided) {
    return fmt::format("it is {}, expected a dense tensor with rows",
                       describe(weight));
  }
  if (!values.defined() || !has_same_rows(values, weight)) {
    return fmt::format("the values are {}, expected rows like those of {}",
                       describe(values), describe(weight));
  }
  if (!from.defined() || from.dim() != 1 || from.size(0) != values.size(0) ||
      !c10::isIntegralType(from.scalar_type(), /*includeBool=*/false)) {
    return fmt::format(
        "`from` is {}, expected a whole number for each of the {} new rows",
        describe(from), values.size(0));
  }

  const at::Tensor rows = from.to(at::kCPU, at::kLong).contiguous();
  for (int64_t i = 0; i < rows.numel(); ++i) {
    if (const int64_t row = rows.const_data_ptr<int64_t>()[i];
        row < -1 || row >= weight.size(0)) {
      return fmt::format(
          "from[{}] is {}, expected -1 or one of the {} old rows", i, row,
          weight.size(0));
    }
  }
  return std::nullopt;
}

at::Tensor of_rank_zero(const Group& group, const at::Tensor& tensor) {
  return group.size() == 1 ? tensor
                           : group
                                 .all_gather(group.rank() == 0 ? tensor.detach()
                                                               : at::Tensor())
                                 .front();
}

}  // namespace

void Resizer::resize(std::string_view name, at::Tensor values,
                     at::Tensor from) {
  const auto fail = [&](std::string_view problem) {
    throw Error(fmt::format("resize(\"{}\"): {}", name, problem));
  };

  if (parts_.cursor.is_weights_in_use) {
    fail(
        "a step or an evaluation is under way. Resize between two training "
        "batches, as in on_train_batch_end");
  }
  const NamedTensors weights = weights_of(parts_.module);
  const at::Tensor* weight = weights.find(std::string(name));
  if (weight == nullptr) {
    fail("the module has " +
         no_such("parameter or buffer", name, weights.keys()));
  }
  const auto is_weight = [&](const auto& other) {
    return other->is_same(*weight);
  };
  if (std::ranges::any_of(parts_.claimed, is_weight)) {
    fail("a loss plugin trains it, with an optimizer of its own");
  }
  if (const auto problem = problem_with(*weight, values, from)) {
    fail(*problem);
  }
  for (const std::string& other : parts_.group.all_gather(name)) {
    if (other != name) {
      fail(fmt::format("another rank resizes \"{}\" at this point", other));
    }
  }

  values = of_rank_zero(parts_.group, values);
  from = of_rank_zero(parts_.group, from);
  replace(*weight, values, from.to(weight->device(), at::kLong));
}

void Resizer::replace(const at::Tensor& weight, const at::Tensor& values,
                      const at::Tensor& from) const {
  {
    const c10::NoGradGuard no_grad;
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it is reset
    const at::Tensor gradient = weight.grad();
    replace_rows(weight, values);
    // An accumulation window may be open.
    if (gradient.defined()) {
      weight.mutable_grad() =
          resized_rows(gradient.to_dense(), from, at::zeros_like(weight));
    }

    for (const Optimizer& optimizer : parts_.optimizers) {
      optimizer.parts().algorithm->resize(weight, from);
    }
    parts_.optimization.resize(weight, from);
  }
  parts_.compiler.invalidate("a weight that was resized");
  parts_.hooks.call_extension(&ResizeHook::on_resize, weight, from);
}

SavedLengths Resizer::lengths_in(const Checkpoint& checkpoint) const {
  return {weights_of(parts_.module), checkpoint.weights,
          checkpoint.entry(kResizedEntry).names()};
}

void Resizer::adopt(const SavedLengths& lengths) const {
  lengths.adopt([this](const at::Tensor& weight, const at::Tensor& rows) {
    replace(weight, rows,
            at::full({rows.size(0)}, -1, weight.options().dtype(at::kLong)));
  });
}

}  // namespace detail
}  // namespace levin
