#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>

#include <levin/operators.h>
#include <levin/optim/gradients.h>

namespace levin {

at::Tensor clip_grad_norm(const NamedTensors& parameters, double limit) {
  const c10::NoGradGuard no_grad;
  const auto gradients = detail::gradient_values(parameters);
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
  for (const auto& gradient : detail::gradient_values(parameters)) {
    gradient.clamp_(-limit, limit);
  }
}

namespace detail {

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

void scale_gradients(const NamedTensors& parameters, double factor) {
  if (factor == 1) {
    return;
  }
  const c10::NoGradGuard no_grad;
  for (const auto& gradient : gradient_values(parameters)) {
    gradient.mul_(factor);
  }
}

}  // namespace detail
}  // namespace levin
