// Tensors whose values are only made when they are written to a file.
#pragma once

#include <functional>

#include <levin/core/tensor.h>

namespace levin::detail {

/// A meta tensor of this shape and type, which carries `make` along.
at::Tensor deferred_tensor(at::IntArrayRef shape, at::ScalarType type,
                           std::function<at::Tensor()> make);

bool is_deferred(const at::Tensor& tensor);

/// Makes the values of a deferred tensor. Any other is returned as it is.
at::Tensor with_values(const at::Tensor& tensor);

}  // namespace levin::detail
