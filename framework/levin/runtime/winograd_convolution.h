// 3x3 convolutions with a stride of 1, by Winograd's algorithm. The tensors are
// float32 and may have any strides, and the results are channels-last.
#pragma once

#include <levin/core/tensor.h>

namespace levin::detail::winograd {

/// The bias may be undefined.
at::Tensor convolve(const at::Tensor& input, const at::Tensor& weight,
                    const at::Tensor& bias, int64_t padding);

at::Tensor input_gradient(const at::Tensor& gradient, const at::Tensor& weight,
                          int64_t padding);

at::Tensor weight_gradient(const at::Tensor& gradient, const at::Tensor& input,
                           int64_t padding);

}  // namespace levin::detail::winograd
