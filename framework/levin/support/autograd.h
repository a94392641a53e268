// Wrappers around autograd, so that other files need not include its headers,
// which are slow to compile.
#pragma once

#include <functional>
#include <memory>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin::detail {

/// The gradient of value.sum() with respect to `input`, or zeros if the value
/// does not depend on it. The graph stays usable.
LEVIN_API at::Tensor gradient_of(const at::Tensor& value,
                                 const at::Tensor& input, bool differentiable);

/// Calls `hook` whenever backward has finished a parameter's gradient, until
/// the result is dropped.
std::shared_ptr<void> on_gradient_ready(const at::Tensor& parameter,
                                        std::function<void()> hook);

/// Autograd's anomaly detection.
bool is_anomaly_mode_on();
void set_anomaly_mode(bool enabled);

}  // namespace levin::detail
