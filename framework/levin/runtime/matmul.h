// float32 matrix products through oneDNN.
#pragma once

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin::detail {

/// Computes alpha * left @ right + beta * addend, for matrices or batches of
/// them. `addend` may be undefined. Returns an undefined tensor if LibTorch's
/// own kernel should run instead, as for operands that are thin, empty,
/// mismatched or not float32.
LEVIN_API at::Tensor onednn_matmul(const at::Tensor& left,
                                   const at::Tensor& right,
                                   const at::Tensor& addend, double beta,
                                   double alpha);

}  // namespace levin::detail
