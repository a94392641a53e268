#pragma once

#include <vector>

#include <levin/core/tensor.h>

namespace levin::detail {

/// The joint L2 norm of some parameters' gradients.
class GradientNorm {
 public:
  explicit GradientNorm(const NamedTensors& parameters);

  const at::Tensor& value() const { return norm_; }

  /// Scales the gradients down, if their norm is above the limit.
  void clip(double limit) const;

 private:
  std::vector<std::vector<at::Tensor>> groups_;
  at::Tensor norm_;
};

}  // namespace levin::detail
