// Which device a process trains on.
#pragma once

#include <string_view>

#include <levin/core/options.h>

namespace levin::detail {

/// The machine's GPUs: the devices of LibTorch's accelerator, of whatever kind.
struct Gpus {
  at::DeviceType type = at::kCUDA;
  int count = 0;
};

/// Those that a run may use. `accelerator` is "auto", "cpu", "cuda" or "gpu".
Gpus find_gpus(std::string_view accelerator);

/// The GPU of that index, or the CPU if there are no GPUs and `accelerator`
/// allows it. If the machine lacks the device, that is an Error at `place`.
LEVIN_API at::Device choose_device(std::string_view accelerator,
                                   const Options& place, Gpus gpus, int index);

}  // namespace levin::detail
