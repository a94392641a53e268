#pragma once

#include <cstdint>
#include <memory>

#include <levin/core/group.h>
#include <levin/core/tensor.h>

namespace levin::detail {

/// What a rank's gradients stand for. Multiplied by `factor`, they are the sum
/// of weight * gradient over its batches, whose weights add up to `weight`.
/// With a factor of 0, they are left out.
struct GradientShare {
  double factor = 0;
  double weight = 0;
};

constexpr int64_t kDefaultBucketBytes = int64_t{4} << 20;

/// Turns each rank's gradients into their weighted mean over all ranks.
class GradientReducer {
 public:
  virtual ~GradientReducer() = default;

  /// Lets the next backward pass send each gradient as soon as it is ready. A
  /// rank without data calls neither this nor after_backward().
  virtual void before_last_backward(double /*factor*/) {}
  virtual void after_backward() = 0;

  /// Every rank calls it, even one without data. A parameter is left without a
  /// gradient if no rank has one for it.
  virtual void finish(const GradientShare& share) = 0;

  /// Every rank calls it once a parameter has got another shape.
  virtual void follow_resize() = 0;
};

class GradientExchange;

/// The reducer that averages once for each optimizer step.
class GradientSync final : public GradientReducer {
 public:
  /// `parameters` must outlive it.
  GradientSync(const Group& group, const NamedTensors& parameters,
               int64_t bucket_bytes = kDefaultBucketBytes);
  ~GradientSync() override;

  void before_last_backward(double factor) override;
  void after_backward() override;
  void finish(const GradientShare& share) override;
  void follow_resize() override;

 private:
  Group group_;
  const NamedTensors& parameters_;
  int64_t bucket_bytes_;
  std::unique_ptr<GradientExchange> exchange_;  // null in a group of one
};

}  // namespace levin::detail
