#pragma once

#include <vector>

#include <levin/distributed/gradient_sync.h>

namespace levin::detail {

/// The joint L2 norm of some parameters' gradients.
class GradientNorm {
 public:
  explicit GradientNorm(const NamedTensors& parameters);

  /// With the pieces that the other ranks have. Every rank must call it.
  GradientNorm(const ScatteredGradients& gradients, const Group& ranks);

  const at::Tensor& value() const { return norm_; }

  /// Scales the gradients down, if their norm is above the limit.
  void clip(double limit) const;

 private:
  std::vector<std::vector<at::Tensor>> groups_;
  at::Tensor norm_;
};

}  // namespace levin::detail
