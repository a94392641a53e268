// Changes of layout for float32 tensors on the CPU. LibTorch makes them one
// element at a time.
#pragma once

#include <ATen/core/Tensor.h>

namespace levin::detail {

/// `matrices.transpose(1, 2).contiguous()`, for a contiguous batch of them.
at::Tensor transposed_copy(const at::Tensor& matrices);

/// `images.contiguous(layout)`, for four dimensions.
at::Tensor in_layout(const at::Tensor& images, at::MemoryFormat layout);

}  // namespace levin::detail
