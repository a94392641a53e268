#pragma once

#include <utility>
#include <vector>

#include <c10/util/SmallVector.h>

#include <levin/core/tensor.h>

namespace levin::detail {

using TensorRow = c10::SmallVector<at::Tensor, 16>;

/// The tensor lists for one call of a fused optimizer kernel of LibTorch's.
/// These kernels walk raw memory, so a parameter, its gradient and its state
/// must be dense and have the same shape, strides, type and device.
class FusedArguments {
 public:
  /// Adds a parameter and its gradient to the lists.
  void add(const at::Tensor& parameter);

  /// Lays `tensor` out like the parameter that was added last, and returns it
  /// as the kernel takes it. An undefined tensor becomes zeros.
  at::Tensor matching(at::Tensor& tensor) const;

  /// Call after the kernel. It updates the parameters that had to be copied.
  void write_back() const;

  TensorRow parameters;
  TensorRow gradients;

 private:
  at::Tensor current_;
  std::vector<std::pair<at::Tensor, at::Tensor>> copies_;
};

}  // namespace levin::detail
