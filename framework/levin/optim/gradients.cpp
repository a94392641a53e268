#include <ATen/ops/isfinite.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>

#include <levin/operators.h>
#include <levin/optim/gradients.h>

namespace levin {
namespace {

/// Each gradient's values, as dense tensors that can be changed in place.
std::vector<at::Tensor> gradient_values(const NamedTensors& parameters) {
  std::vector<at::Tensor> values;
  for (const auto& parameter : parameters) {
    at::Tensor& gradient = parameter->mutable_grad();
    if (gradient.defined() && gradient.is_sparse()) {
      gradient = gradient.coalesce();
      values.push_back(gradient._values());
    } else if (gradient.defined()) {
      values.push_back(gradient);
    }
  }
  return values;
}

}  // namespace

at::Tensor clip_grad_norm(const NamedTensors& parameters, double limit) {
  const c10::NoGradGuard no_grad;
  const auto gradients = gradient_values(parameters);
  if (gradients.empty()) {
    return at::zeros({});
  }

  std::vector<at::Tensor> norms;
  norms.reserve(gradients.size());
  for (const auto& gradient : gradients) {
    norms.push_back(at::linalg_vector_norm(gradient));
  }
  auto norm = at::linalg_vector_norm(at::stack(norms));

  const auto factor = (limit / (norm + 1e-6)).clamp_max(1);  // as in PyTorch
  if (!factor.is_cpu() || factor.item<double>() != 1) {
    for (const auto& gradient : gradients) {
      gradient.mul_(factor);
    }
  }
  return norm;
}

void clip_grad_value(const NamedTensors& parameters, double limit) {
  const c10::NoGradGuard no_grad;
  for (const auto& gradient : gradient_values(parameters)) {
    gradient.clamp_(-limit, limit);
  }
}

namespace detail {

void scale_gradients(const NamedTensors& parameters, double factor) {
  if (factor == 1) {
    return;
  }
  const c10::NoGradGuard no_grad;
  for (const auto& gradient : gradient_values(parameters)) {
    gradient.mul_(factor);
  }
}

LossScaler::LossScaler(bool enabled)
    : is_enabled_(enabled), scale_(enabled ? 65536 : 1) {}

bool LossScaler::unscale(const NamedTensors& parameters) {
  if (!is_enabled_) {
    return true;
  }
  scale_gradients(parameters, 1 / scale_);

  std::vector<at::Tensor> verdicts;
  for (const auto& gradient : gradient_values(parameters)) {
    verdicts.push_back(at::isfinite(gradient).all());
  }
  const bool is_finite =
      verdicts.empty() || at::stack(verdicts).all().item<bool>();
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

}  // namespace detail
}  // namespace levin
