// float32 matrix products through oneDNN.
#pragma once

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin::detail {

/// alpha * left @ right + beta * addend, for matrices or batches of them.
/// `addend` may be undefined. The result is undefined where the stock kernel
/// should run instead: on thin, empty or mismatched operands, or other types.
LEVIN_API at::Tensor onednn_matmul(const at::Tensor& left,
                                   const at::Tensor& right,
                                   const at::Tensor& addend, double beta,
                                   double alpha);

}  // namespace levin::detail
