#pragma once

#include <cstdint>

#include <levin/plugin/behaviours.h>

namespace levin {

/// A loss before it is divided: its mean is sum / count.
struct LEVIN_API LossSum {
  LossSum(at::Tensor sum, at::Tensor count);
  LossSum(at::Tensor sum, int64_t count);

  /// It is the sum itself if the count is 0.
  at::Tensor mean() const;

  at::Tensor sum;
  /// What the mean is over, such as the labels that are not ignored, each with
  /// its class weight. No gradient flows through it.
  at::Tensor count;
};

/// A loss that compares the output with a target. It runs in every stage, as a
/// part of the base loss. Levin takes its mean over all micro-batches and ranks
/// together, so the result does not depend on how the data was cut.
class LEVIN_API SupervisedLoss : public Loss {
 public:
  ~SupervisedLoss() override;

  virtual LossSum sum(const Batch& data, const at::Tensor& output,
                      const Context& context) = 0;

  /// The mean over one batch, for direct calls.
  Term compute(const Batch& data, const at::Tensor& output,
               const Context& context) final;

  /// It trains nothing of its own.
  Scalars update(const Batch&, const at::Tensor&, const Context&) final {
    return {};
  }
  void sit_out(const Context&) final {}
};

}  // namespace levin
