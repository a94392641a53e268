#include <ATen/ops/empty_like.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/zeros_like.h>

#include <levin/optim/fused_arguments.h>

namespace levin::detail {

void FusedArguments::add(const at::Tensor& parameter) {
  current_ = parameter;
  if (!current_.is_non_overlapping_and_dense() || current_.is_conj() ||
      current_.is_neg()) {
    current_ = copies_.emplace_back(current_, current_.clone()).second;
  }
  at::Tensor gradient = parameter.grad();
  if (gradient.is_sparse()) {
    gradient = gradient.to_dense();
  }
  parameters.push_back(matching(current_));
  gradients.push_back(matching(gradient));
}

at::Tensor FusedArguments::matching(at::Tensor& tensor) const {
  if (!tensor.defined()) {
    tensor = at::zeros_like(current_);
  }
  TORCH_INTERNAL_ASSERT(tensor.sizes() == current_.sizes());
  if (tensor.strides() != current_.strides() ||
      tensor.dtype() != current_.dtype() ||
      tensor.device() != current_.device() || tensor.is_conj() ||
      tensor.is_neg()) {
    tensor = at::empty_like(current_).copy_(tensor);
  }
  return tensor.is_complex() ? at::view_as_real(tensor) : tensor;
}

void FusedArguments::write_back() const {
  for (const auto& [parameter, copy] : copies_) {
    parameter.copy_(copy);
  }
}

}  // namespace levin::detail
