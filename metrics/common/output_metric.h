#pragma once

#include <levin/plugin.h>
#include <levin/plugin/metric_extensions.h>

namespace metrics {

/// A metric of Step::output whose state is one tensor on each rank.
class OutputMetric : public levin::Metric, public levin::MergeableMetric {
 public:
  at::Tensor compute(levin::Group& group) final;
  void* extension(std::string_view id) override;

 protected:
  /// Throws if the step has no output.
  static const at::Tensor& output_of(const levin::Step& step);

  /// The value of a metric that has seen no data.
  static at::Tensor not_a_number();
};

}  // namespace metrics
