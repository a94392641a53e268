// Gradients, whether they are dense or sparse. Parameters without a gradient
// are skipped.
#pragma once

#include <vector>

#include <levin/core/tensor.h>

namespace levin::detail {

/// Each gradient's values, as dense tensors that can be changed in place. Those
/// of a group have one type and one device, so a _foreach_ call on it is one
/// kernel.
std::vector<std::vector<at::Tensor>> gradient_groups(
    const NamedTensors& parameters);

void scale_gradients(const NamedTensors& parameters, double factor);

}  // namespace levin::detail
