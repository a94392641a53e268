#include <map>

#include <ATen/ops/_amp_foreach_non_finite_check_and_unscale.h>
#include <ATen/ops/_amp_update_scale.h>
#include <ATen/ops/full.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>

#include <levin/core/tensors.h>
#include <levin/optim/loss_scaler.h>
#include <levin/support/gradient_values.h>

namespace levin::detail {

LossScaler::LossScaler(at::Device device)
    : scale_(at::full({}, 65536, at::device(device).dtype(at::kFloat))),
      has_overflowed_(at::zeros_like(scale_)),
      good_steps_(at::zeros_like(scale_, at::kInt)) {}

at::Tensor LossScaler::scaled(const at::Tensor& loss) const {
  return is_enabled() ? loss.mul(scale_.to(loss.device())) : loss;
}

at::Tensor LossScaler::unscale(const NamedTensors& parameters) {
  if (!is_enabled()) {
    return {};
  }
  const c10::NoGradGuard no_grad;
  at::Tensor overflow = at::zeros_like(scale_);
  const at::Tensor inverse = scale_.reciprocal();

  std::map<at::ScalarType, std::vector<at::Tensor>> by_type;
  for (const at::Tensor& values : gradient_values(parameters)) {
    const at::Tensor real =
        values.is_complex() ? at::view_as_real(values) : values;
    if (real.device() == scale_.device() &&
        real.scalar_type() != at::kBFloat16) {
      by_type[real.scalar_type()].push_back(real);
    } else {  // LibTorch's kernel does not take these
      real.mul_(inverse.to(real.device()));
      overflow.logical_or_(
          real.isfinite().all().logical_not().to(scale_.device()));
    }
  }
  for (const auto& [type, gradients] : by_type) {
    at::_amp_foreach_non_finite_check_and_unscale_(gradients, overflow,
                                                   inverse);
  }

  has_overflowed_.clamp_min_(overflow);
  return overflow;
}

void LossScaler::update() {
  if (is_enabled()) {
    at::_amp_update_scale_(scale_, good_steps_, has_overflowed_,
                           /*scale_growth_factor=*/2,
                           /*scale_backoff_factor=*/0.5,
                           /*growth_interval=*/2000);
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
