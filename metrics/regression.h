#pragma once

#include <string>

#include <levin/operators.h>
#include <levin/plugin.h>

namespace metrics {

/// The differences between an output and a batch field, in float64.
class Residuals {
 public:
  explicit Residuals(const levin::Options& options)
      : field_(options.get("target_field", "y")) {}

  at::Tensor of(const levin::Batch& data, const at::Tensor& output) const {
    // Broadcasting [N, 1] against [N] would silently compare every pair.
    const at::Tensor& target = data[field_];
    if (output.squeeze().sizes() != target.squeeze().sizes()) {
      throw levin::Error(c10::str("the field \"", field_, "\" has the shape ",
                                  target.sizes(), ", expected the output's, ",
                                  output.sizes()));
    }
    return output.squeeze().to(at::kDouble) - target.squeeze().to(at::kDouble);
  }

  static constexpr levin::OptionInfo kOption = {
      "target_field", "string", R"("y")",
      "The batch field with the true values."};

 private:
  std::string field_;
};

}  // namespace metrics
