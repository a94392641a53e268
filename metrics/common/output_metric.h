#pragma once

#include <levin/plugin.h>

namespace metrics {

/// A metric of Step::output whose state is one tensor on each rank.
class OutputMetric
    : public levin::Extended<levin::Metric, levin::MergeableMetric> {
 public:
  at::Tensor compute(levin::Group& group) final;

 protected:
  /// Throws if the step has no output.
  static const at::Tensor& output_of(const levin::Step& step);

  /// The value of a metric that has seen no data.
  static at::Tensor not_a_number();
};

}  // namespace metrics
