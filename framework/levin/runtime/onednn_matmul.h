// float32 matrix products through oneDNN.
#pragma once

#include <cstddef>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin::detail {

LEVIN_API bool has_onednn();

/// MKL keeps its best kernels for Intel's processors. The choice goes by the
/// processor and never by timing, since it changes rounding.
bool cpu_favours_onednn();

/// alpha * left @ right + beta * addend, for matrices or batches of them.
/// `addend` may be undefined. The result is undefined where the stock kernel
/// should run instead: on small, empty or mismatched operands, or other types.
at::Tensor onednn_matmul(const at::Tensor& left, const at::Tensor& right,
                         const at::Tensor& addend, double beta, double alpha);

/// How many compiled products the calling thread holds.
LEVIN_API size_t onednn_cache_size();

}  // namespace levin::detail
