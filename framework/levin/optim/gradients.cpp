#include <ATen/ops/_foreach_clamp_max.h>
#include <ATen/ops/_foreach_clamp_min.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>

#include <levin/compile/host_calls.h>
#include <levin/operators.h>
#include <levin/optim/gradient_norm.h>
#include <levin/optim/gradients.h>
#include <levin/support/gradient_values.h>

namespace levin {

detail::GradientNorm::GradientNorm(const NamedTensors& parameters) {
  const c10::NoGradGuard no_grad;
  groups_ = gradient_groups(parameters);
  if (groups_.empty()) {
    norm_ = at::zeros({});
    return;
  }

  const at::Device device = groups_.front().front().device();
  std::vector<at::Tensor> norms;
  norms.reserve(groups_.size());
  for (const auto& group : groups_) {
    norms.push_back(at::stack(at::_foreach_norm(group)).to(device));
  }
  norm_ = at::linalg_vector_norm(norms.size() == 1 ? norms[0] : at::cat(norms));
}

detail::GradientNorm::GradientNorm(const ScatteredGradients& gradients,
                                   const Group& ranks)
    : GradientNorm(gradients.pieces) {
  const GradientNorm of_wholes(gradients.wholes);
  groups_.insert(groups_.end(), of_wholes.groups_.begin(),
                 of_wholes.groups_.end());

  const at::Tensor square = norm_.to(at::kDouble).square();
  ranks.all_reduce(square);
  norm_ = square.add(of_wholes.norm_.to(square.options()).square())
              .sqrt()
              .to(c10::promoteTypes(norm_.scalar_type(),
                                    of_wholes.norm_.scalar_type()));
}

void detail::GradientNorm::clip(double limit) const {
  const c10::NoGradGuard no_grad;
  const auto factor = (limit / (norm_ + 1e-6)).clamp_max(1);  // as in PyTorch
  const bool may_read = factor.is_cpu() && !is_recording();
  if (!may_read || factor.item<double>() != 1) {
    for (const auto& group : groups_) {
      at::_foreach_mul_(group, factor.to(group.front().device()));
    }
  }
}

at::Tensor clip_grad_norm(const NamedTensors& parameters, double limit) {
  const detail::GradientNorm norm(parameters);
  norm.clip(limit);
  return norm.value();
}

void clip_grad_value(const NamedTensors& parameters, double limit) {
  const c10::NoGradGuard no_grad;
  for (const auto& group : detail::gradient_groups(parameters)) {
    if (!group.front().is_cpu()) {
      at::_foreach_clamp_min_(group, -limit);
      at::_foreach_clamp_max_(group, limit);
      continue;
    }
    // On the CPU, passes over memory cost more than calls.
    for (const at::Tensor& gradient : group) {
      gradient.clamp_(-limit, limit);
    }
  }
}

}  // namespace levin
