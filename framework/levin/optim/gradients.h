// What is done to gradients between backward and the optimizer's step.
// Parameters without a gradient are passed over.
#pragma once

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin {

/// Scales the gradients down to a joint L2 norm of at most `limit`, and returns
/// the norm they had. Unlike LibTorch's, it reads nothing back from a device.
LEVIN_API at::Tensor clip_grad_norm(const NamedTensors& parameters,
                                    double limit);

/// Clamps each gradient's elements to [-limit, limit].
LEVIN_API void clip_grad_value(const NamedTensors& parameters, double limit);

}  // namespace levin
