#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/support/modules.h>
#include <levin/train/checkpoint/restore.h>
#include <levin/train/checkpoint/resume_point.h>
#include <levin/train/checkpoint/saved_lengths.h>
#include <levin/train/checkpoint/training_setup.h>
#include <levin/train/weights.h>

namespace levin::detail {

EvaluationState restore_for_evaluation(
    const Environment& environment, torch::nn::Module& module,
    const std::optional<std::filesystem::path>& path) {
  const auto saved = path ? read_checkpoint(*path)
                          : read_latest_checkpoint(environment.config);
  if (!saved) {
    throw Error(
        fmt::format("{}: holds no checkpoint. Fit first, or set trainer.resume "
                    "to a checkpoint's path",
                    environment.config.trainer.default_root_dir.string()));
  }

  // Cast first, or float64 weights would pass through float32.
  const Placement& placement = environment.placement;
  move_module(module, placement.device, placement.precision.storage_type);
  const NamedTensors weights = weights_of(module);
  const SavedLengths lengths(weights, saved->weights,
                             saved->entry(kResizedEntry).names());
  if (const auto lines = model_differences(*saved, lengths.stand_ins(), module);
      !lines.empty()) {
    throw Error(fmt::format("{}: does not fit the model:\n  {}",
                            saved->path.string(), fmt::join(lines, "\n  ")));
  }
  lengths.adopt();
  assign_weights(weights, saved->weights);
  if (!path && environment.group.rank() == 0) {
    notice("restored " + saved->path.string());
  }

  EvaluationState state;
  state.progress.load(saved->entry(kProgressEntry));
  const EvaluationState::HookState hooks{
      .callbacks = saved->entry(kCallbacksEntry),
      .extra = saved->state.under(kExtraPrefix)};
  if (!hooks.callbacks.empty() || !hooks.extra.empty()) {
    state.hooks = hooks;
  }
  return state;
}

}  // namespace levin::detail
