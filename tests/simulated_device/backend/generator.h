#pragma once

#include <ATen/core/Generator.h>

namespace simulated {

at::Generator make_generator(c10::DeviceIndex index);
const at::Generator& default_generator(c10::DeviceIndex index);

/// The CPU generator behind a generator of the device.
at::Generator host_generator(const at::Generator& generator);

}  // namespace simulated
