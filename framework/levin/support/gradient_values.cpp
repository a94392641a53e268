#include <c10/core/GradMode.h>

#include <levin/support/gradient_values.h>

namespace levin::detail {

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

}  // namespace levin::detail
