#include <algorithm>

#include <ATen/ops/_foreach_mul.h>
#include <c10/core/GradMode.h>

#include <levin/support/gradient_values.h>

namespace levin::detail {

std::vector<std::vector<at::Tensor>> gradient_groups(
    const NamedTensors& parameters) {
  std::vector<std::vector<at::Tensor>> groups;
  for (const auto& parameter : parameters) {
    at::Tensor& gradient = parameter->mutable_grad();
    if (!gradient.defined()) {
      continue;
    }
    if (gradient.is_sparse()) {
      gradient = gradient.coalesce();
    }

    const auto own = std::ranges::find_if(groups, [&](const auto& group) {
      return group.front().scalar_type() == gradient.scalar_type() &&
             group.front().device() == gradient.device();
    });
    (own == groups.end() ? groups.emplace_back() : *own)
        .push_back(gradient.is_sparse() ? gradient._values() : gradient);
  }
  return groups;
}

void scale_gradients(const NamedTensors& parameters, double factor) {
  if (factor == 1) {
    return;
  }
  const c10::NoGradGuard no_grad;
  for (const auto& group : gradient_groups(parameters)) {
    at::_foreach_mul_(group, factor);
  }
}

}  // namespace levin::detail
