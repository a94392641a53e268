#pragma once

#include <levin/core/tensor.h>

namespace levin::detail {

/// `tensor` in a form that can be copied into `target`: dense if that is dense,
/// and otherwise in its sparse layout, with its type and on its device.
inline at::Tensor in_layout_of(const at::Tensor& target,
                               const at::Tensor& tensor) {
  if (target.layout() == at::kStrided) {
    return tensor.to_dense().resolve_neg();
  }
  at::Tensor moved = tensor.to(target.device(), target.scalar_type());
  if (moved.layout() == target.layout()) {
    return moved;
  }
  return moved.to_dense().to_sparse(target.layout(), /*blocksize=*/std::nullopt,
                                    target.dense_dim());
}

}  // namespace levin::detail
