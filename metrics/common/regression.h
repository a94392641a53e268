#pragma once

#include <string>

#include <levin/plugin.h>

namespace metrics {

/// The batch field that a regression metric compares the output with.
class RegressionTarget {
 public:
  explicit RegressionTarget(const levin::Options& options);

  /// The true values, in float64 and in the output's shape.
  at::Tensor values(const levin::Batch& data, const at::Tensor& output) const;

  /// The output minus the true values, in float64.
  at::Tensor residuals(const levin::Batch& data,
                       const at::Tensor& output) const;

  static constexpr levin::OptionInfo kOption = {
      "target_field", "string", R"("y")",
      "The batch field with the true values."};

 private:
  std::string field_;
};

}  // namespace metrics
