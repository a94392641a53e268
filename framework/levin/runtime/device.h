#pragma once

#include <string_view>

#include <levin/core/options.h>

namespace levin::detail {

/// How many GPUs a run may use. `accelerator` is "auto", "cpu", "cuda" or
/// "gpu".
int count_gpus(std::string_view accelerator);

/// The device for the process that has `local_rank` on a machine with that many
/// GPUs. If the machine lacks the device, that is an Error at `place`.
LEVIN_API at::Device choose_device(std::string_view accelerator,
                                   const Options& place, int gpus,
                                   int local_rank);

}  // namespace levin::detail
