#include "regression.h"

#include <levin/operators.h>

namespace metrics {

RegressionTarget::RegressionTarget(const levin::Options& options)
    : field_(options.get("target_field", "y")) {}

at::Tensor RegressionTarget::values(const levin::Batch& data,
                                    const at::Tensor& output) const {
  // Broadcasting [N, 1] against [N] would silently compare every pair.
  const at::Tensor& target = data[field_];
  if (output.squeeze().sizes() != target.squeeze().sizes()) {
    throw levin::Error(c10::str("the field \"", field_, "\" has the shape ",
                                target.sizes(), ", expected the output's, ",
                                output.sizes()));
  }
  return target.reshape(output.sizes()).to(at::kDouble);
}

at::Tensor RegressionTarget::residuals(const levin::Batch& data,
                                       const at::Tensor& output) const {
  return output.to(at::kDouble) - values(data, output);
}

}  // namespace metrics
