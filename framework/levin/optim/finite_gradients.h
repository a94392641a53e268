#pragma once

#include <optional>
#include <string>

#include <levin/core/tensor.h>

namespace levin::detail {

/// The name of the first parameter whose gradient holds NaN or an infinity. It
/// waits for a device, once for each parameter.
std::optional<std::string> find_bad_gradient(const NamedTensors& parameters);

}  // namespace levin::detail
