#include <cmath>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/plugin/real_rows.h>

namespace levin::detail {
namespace {

bool lines_up(const at::Tensor& tensor, const at::Tensor& mask) {
  return tensor.dim() >= mask.dim() &&
         tensor.sizes().slice(0, mask.dim()) == mask.sizes();
}

bool is_16_bit(const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kHalf ||
         tensor.scalar_type() == at::kBFloat16;
}

}  // namespace

at::Tensor Selection::applied_to(const at::Tensor& tensor) const {
  const auto kept =
      indices.defined()
          ? tensor.flatten(0, masked_dimensions - 1).index_select(0, indices)
          : tensor;
  return is_16_bit(kept) ? kept.to(at::kFloat) : kept;
}

RealRows real_rows(const Batch& batch, const Step& step) {
  RealRows real{.data = batch, .output = step.output, .selections = {}};
  const at::Tensor& mask = step.mask;
  if (!mask.defined() && !(step.output.defined() && is_16_bit(step.output))) {
    return real;
  }

  Selection pattern;
  if (mask.defined()) {
    if (mask.scalar_type() != at::kBool || mask.dim() == 0 ||
        (step.output.defined() && !lines_up(step.output, mask))) {
      throw Error(fmt::format(
          "Step::mask is {}, expected booleans in the leading shape of "
          "Step::output, which is {}",
          describe(mask), describe(step.output)));
    }
    pattern.indices = mask.flatten().nonzero().squeeze(1);
    pattern.masked_dimensions = mask.dim();
  }
  const auto select_rows = [&](const at::Tensor& whole) {
    Selection& selection = real.selections.emplace_back(pattern);
    selection.whole = whole;
    selection.rows = selection.applied_to(whole);
    return selection.rows;
  };

  if (step.output.defined()) {
    real.output = select_rows(step.output);
  }
  for (const auto& [name, field] : batch.fields()) {
    if (mask.defined() && lines_up(field, mask)) {
      real.data.set(name, select_rows(field));
    }
  }
  return real;
}

double checked_weight(const Step& step, const Batch& batch) {
  if (step.loss.defined() && step.loss.numel() != 1) {
    throw Error(
        fmt::format("Step::loss is {}, expected a scalar. Take its mean()",
                    describe(step.loss)));
  }
  const double weight = step.weight.value_or(static_cast<double>(batch.size()));
  if (!std::isfinite(weight) || weight < 0) {
    throw Error(fmt::format(
        "Step::weight is {}, expected a finite number of at least 0", weight));
  }
  return weight;
}

}  // namespace levin::detail
