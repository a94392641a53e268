#include <ATen/ops/_amp_foreach_non_finite_check_and_unscale.h>
#include <ATen/ops/_amp_update_scale.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/flatten_dense_tensors.h>
#include <ATen/ops/full.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>

#include <levin/core/tensors.h>
#include <levin/optim/loss_scaler.h>
#include <levin/support/gradient_values.h>

namespace levin::detail {
namespace {

// The smallest float16. Without a limit, the scale's inverse would overflow.
constexpr double kSmallestScale = 0x1p-24;

}  // namespace

LossScaler::LossScaler(at::Device device)
    : scale_(at::full({}, 65536, at::device(device).dtype(at::kFloat))),
      has_overflowed_(at::zeros_like(scale_)),
      good_steps_(at::zeros_like(scale_, at::kInt)) {}

at::Tensor LossScaler::scaled(const at::Tensor& loss) const {
  return is_enabled() ? loss.mul(scale_.to(loss.device())) : loss;
}

at::Tensor LossScaler::unscale(const NamedTensors& parameters,
                               const Group& holders) {
  if (!is_enabled()) {
    return {};
  }
  const c10::NoGradGuard no_grad;
  at::Tensor overflow = at::zeros_like(scale_);
  const at::Tensor inverse = scale_.reciprocal();

  for (std::vector<at::Tensor>& group : gradient_groups(parameters)) {
    for (at::Tensor& values : group) {
      values = values.is_complex() ? at::view_as_real(values) : values;
    }
    const at::Device device = group.front().device();
    if (device == scale_.device() &&
        group.front().scalar_type() != at::kBFloat16) {
      at::_amp_foreach_non_finite_check_and_unscale_(group, overflow, inverse);
      continue;
    }
    // LibTorch's kernel does not take these.
    at::_foreach_mul_(group, inverse.to(device));
    const at::Tensor all = at::flatten_dense_tensors(group);
    overflow.logical_or_(
        all.isfinite().all().logical_not().to(scale_.device()));
  }

  holders.all_reduce(overflow, Reduction::kMax);
  has_overflowed_.clamp_min_(overflow);
  return overflow;
}

void LossScaler::update() {
  if (is_enabled()) {
    at::_amp_update_scale_(scale_, good_steps_, has_overflowed_,
                           /*scale_growth_factor=*/2,
                           /*scale_backoff_factor=*/0.5,
                           /*growth_interval=*/2000);
    scale_.clamp_min_(kSmallestScale);
  }
  forget_overflow();
}

at::Tensor LossScaler::is_hopeless(const at::Tensor& overflow) const {
  return overflow.mul(scale_.le(kSmallestScale));
}

void LossScaler::forget_overflow() {
  if (is_enabled()) {
    has_overflowed_.zero_();
  }
}

void LossScaler::save(StateDict& state) const {
  if (is_enabled()) {
    state.set_number("scale", value_of(scale_));
    state.set_integer("good_steps", good_steps_.item<int64_t>());
    state.set_integer("has_overflowed", has_overflowed_.item<int64_t>());
  }
}

void LossScaler::load(const StateDict& state) {
  if (is_enabled() && !state.empty()) {
    scale_.fill_(state.number("scale"));
    good_steps_.fill_(state.integer("good_steps"));
    has_overflowed_.fill_(state.integer("has_overflowed"));
  }
}

}  // namespace levin::detail
