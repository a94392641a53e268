// Tells whether a checkpoint was saved by the same run as the one that resumes.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <levin/config/run_config.h>
#include <levin/data/loader.h>
#include <levin/models/layers.h>
#include <levin/train/checkpoint/checkpoint_file.h>

namespace levin::detail {

/// A short description of each thing that a resume compares, by name.
using TrainingSetup = std::map<std::string, std::string>;

/// `added_callbacks` are class names. `train` is null for a Stepper.
TrainingSetup describe_setup(const RunConfig& config, torch::nn::Module& module,
                             std::span<const Optimizer> optimizers,
                             const std::vector<std::string>& added_callbacks,
                             const Loader* train);

/// A line for each way in which the checkpoint's weights do not fit the
/// model's: by name, by shape, because loading would round them, or by the
/// scale of their adapters.
std::vector<std::string> model_differences(const Checkpoint& checkpoint,
                                           const NamedTensors& weights,
                                           torch::nn::Module& module);

/// Throws an Error that lists the differences, if the saved state would be
/// wrong for this run. It warns of differences that leave the state valid.
void check_resumable(const Checkpoint& checkpoint, const NamedTensors& weights,
                     const TrainingSetup& setup,
                     std::optional<int64_t> configured_seed,
                     const Group& group);

}  // namespace levin::detail
