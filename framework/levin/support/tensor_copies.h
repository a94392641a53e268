#pragma once

#include <vector>

#include <levin/core/tensor.h>

namespace levin::detail {

/// Copies of tensors that are taken again and again. Their memory is reused,
/// and a device makes all copies of one type in one call.
class TensorCopies {
 public:
  void take(const std::vector<at::Tensor>& tensors);

  /// Hands the latest copies over, in the order of their originals.
  std::vector<at::Tensor> release() { return std::move(copies_); }

 private:
  std::vector<at::Tensor> copies_;
};

}  // namespace levin::detail
