// Loading a checkpoint for evaluation, which needs only a part of it.
#pragma once

#include <filesystem>
#include <optional>

#include <levin/train/environment.h>
#include <levin/train/loop/progress.h>

namespace levin::detail {

/// What a fit or a restore leaves for the evaluations that follow it.
struct EvaluationState {
  struct HookState {
    StateDict callbacks;
    StateDict extra;
  };

  Progress progress{};

  /// A checkpoint's state for the hooks, such as an average of the weights.
  std::optional<HookState> hooks{};
};

/// Loads the weights into the module. Without a path it takes trainer.resume,
/// or else the newest checkpoint.
EvaluationState restore_for_evaluation(
    const Environment& environment, torch::nn::Module& module,
    const std::optional<std::filesystem::path>& path);

}  // namespace levin::detail
