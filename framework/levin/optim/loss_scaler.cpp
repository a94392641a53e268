#include <utility>

#include <ATen/ops/isfinite.h>
#include <ATen/ops/stack.h>

#include <levin/optim/loss_scaler.h>
#include <levin/support/gradient_values.h>

namespace levin::detail {

LossScaler::LossScaler(bool enabled)
    : is_enabled_(enabled), scale_(enabled ? 65536 : 1) {}

bool LossScaler::unscale(const NamedTensors& parameters) {
  if (!is_enabled_) {
    return true;
  }
  scale_gradients(parameters, 1 / scale_);

  std::vector<at::Tensor> checks;
  for (const auto& gradient : gradient_values(parameters)) {
    checks.push_back(at::isfinite(gradient).all());
  }
  const bool is_finite = checks.empty() || at::stack(checks).all().item<bool>();
  has_overflowed_ = has_overflowed_ || !is_finite;
  return is_finite;
}

void LossScaler::update() {
  constexpr int64_t kStepsBeforeGrowth = 2000;
  if (std::exchange(has_overflowed_, false)) {
    scale_ /= 2;
    good_steps_ = 0;
  } else if (is_enabled_ && ++good_steps_ == kStepsBeforeGrowth) {
    scale_ *= 2;
    good_steps_ = 0;
  }
}

void LossScaler::save(StateDict& state) const {
  if (is_enabled_) {
    state.set_number("scale", scale_);
    state.set_integer("good_steps", good_steps_);
    state.set_integer("has_overflowed", has_overflowed_ ? 1 : 0);
  }
}

void LossScaler::load(const StateDict& state) {
  if (is_enabled_ && !state.empty()) {
    scale_ = state.number("scale");
    good_steps_ = state.integer("good_steps");
    has_overflowed_ = state.integer("has_overflowed") != 0;
  }
}

}  // namespace levin::detail
