#pragma once

#include <levin/core/api.h>
#include <levin/core/group.h>
#include <levin/core/tensor.h>

namespace levin::detail {

/// What a rank's gradients stand for: multiplied by `factor`, they are the sum
/// of weight * gradient over its batches, whose weights add up to `weight`.
struct GradientShare {
  double factor;
  double weight;
};

/// Turns each rank's share of the gradients into their weighted mean.
class GradientSync {
 public:
  GradientSync(Group group, NamedTensors parameters);

  /// Every rank calls it, one without data too. Returns the total weight. A
  /// parameter is left without a gradient if no rank has one for it.
  double finish(const GradientShare& share);

 private:
  Group group_;
  NamedTensors parameters_;
};

/// Gives every rank the values that rank 0 holds.
LEVIN_API void broadcast_all(const Group& group, const NamedTensors& tensors);

}  // namespace levin::detail
