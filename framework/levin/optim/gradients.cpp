#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>

#include <levin/operators.h>
#include <levin/optim/gradients.h>
#include <levin/support/gradient_values.h>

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

}  // namespace levin
