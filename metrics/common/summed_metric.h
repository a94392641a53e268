#pragma once

#include "output_metric.h"
#include "sticky_flag.h"

namespace metrics {

/// A metric that follows from a sum over the samples, and so does not depend on
/// how the data was cut into batches or ranks. After the first batch, its state
/// stays in the same tensors, on the output's device.
class SummedMetric : public OutputMetric {
 public:
  void update(const levin::Batch& data, const levin::Step& step) final;
  at::Tensor forward(const levin::Batch& data, const levin::Step& step,
                     levin::Group& group) final;
  void reset() final;

  /// It is undefined if no batch has been added since the last reset.
  at::Tensor local_state() const final;
  at::Tensor compute_from(std::span<const at::Tensor> states) const final;

  void save(levin::StateDict& state) const final;
  void load(const levin::StateDict& state) final;

 protected:
  /// One batch's part of the sum, in float64 or int64.
  virtual at::Tensor sum_of(const levin::Batch& data,
                            const at::Tensor& output) = 0;

  /// Adds `part` to `total` in place. Zeros stand for no data.
  virtual void accumulate(const at::Tensor& total,
                          const at::Tensor& part) const;

  /// The metric's value, from the sum over some batches.
  virtual at::Tensor finish(const at::Tensor& sum) const = 0;

  /// Throws if sum_of() has found a fault that it could not report at once.
  virtual void report_bad_input() const {}
  virtual void forget_bad_input() const {}

  /// Returns a float64 tensor of two numbers: the sum of `values`, and their
  /// count. If there is a mask, only the values that it marks count.
  static at::Tensor total_and_count(const at::Tensor& values,
                                    const at::Tensor& mask = {});

 private:
  void add(const at::Tensor& sum);

  at::Tensor sum_;
  StickyFlag has_data_;
};

}  // namespace metrics
