#pragma once

#include <cstdint>
#include <memory>

#include <levin/core/api.h>
#include <levin/core/group.h>
#include <levin/core/options.h>
#include <levin/core/tensor.h>

namespace levin::detail {

/// What a rank's gradients stand for: multiplied by `factor`, they are the sum
/// of weight * gradient over its batches, whose weights add up to `weight`.
struct GradientShare {
  double factor;
  double weight;
};

constexpr int64_t kDefaultBucketBytes = int64_t{4} << 20;

/// Reads "bucket_cap_mb".
int64_t read_bucket_bytes(const Options& trainer);

class GradientExchange;

/// Turns each rank's share of the gradients into their weighted mean.
class GradientSync {
 public:
  /// `parameters` must outlive it.
  GradientSync(const Group& group, const NamedTensors& parameters,
               int64_t bucket_bytes = kDefaultBucketBytes);
  ~GradientSync();

  /// Lets the next backward pass send gradients as it finishes them. A rank
  /// may leave out both calls.
  void before_last_backward(double factor);
  void after_backward();

  /// Every rank calls it, one without data too. Returns the total weight. A
  /// parameter is left without a gradient if no rank has one for it.
  double finish(const GradientShare& share);

 private:
  const NamedTensors& parameters_;
  std::unique_ptr<GradientExchange> exchange_;  // null in a group of one
};

}  // namespace levin::detail
