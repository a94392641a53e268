#include "output_metric.h"

#include <cmath>

#include <ATen/ops/scalar_tensor.h>

namespace metrics {

at::Tensor OutputMetric::compute(levin::Group& group) {
  // This uses all_gather rather than all_reduce, because a rank that saw no
  // data does not know the shape of the state.
  return compute_from(group.all_gather(local_state()));
}

const at::Tensor& OutputMetric::output_of(const levin::Step& step) {
  if (!step.output.defined()) {
    throw levin::Error("the step has no output; set Step::output");
  }
  return step.output;
}

at::Tensor OutputMetric::not_a_number() {
  return at::scalar_tensor(NAN, at::kDouble);
}

}  // namespace metrics
