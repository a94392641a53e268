// Wrappers around autograd, so that other files need not include its headers,
// which are slow to compile.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin::detail {

/// The gradient of value.sum() with respect to `input`, or zeros if the value
/// does not depend on it. The graph stays usable.
LEVIN_API at::Tensor gradient_of(const at::Tensor& value,
                                 const at::Tensor& input, bool differentiable);

/// A scalar's gradient for each input. One is undefined if the scalar does not
/// depend on that input. The graph stays usable.
std::vector<at::Tensor> gradients_of(const at::Tensor& scalar,
                                     const std::vector<at::Tensor>& inputs);

/// Autograd remembers a parameter's shape for as long as any graph holds it.
/// This makes the next forward pass look again.
void forget_shape(const at::Tensor& parameter);

/// Calls `hook` whenever backward has finished a parameter's gradient, until
/// the result is dropped.
std::shared_ptr<void> on_gradient_ready(const at::Tensor& parameter,
                                        std::function<void()> hook);

/// Autograd's anomaly detection.
bool is_anomaly_mode_on();
void set_anomaly_mode(bool enabled);

}  // namespace levin::detail
