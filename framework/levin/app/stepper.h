#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include <levin/core/api.h>
#include <levin/core/options.h>
#include <levin/data/loader.h>
#include <levin/loader/registry.h>
#include <levin/train/trainable.h>

namespace levin {

/// Trains on one batch now, for programs that own their outer loop. It takes
/// the Trainer's config, and applies its plugins, accumulation, clipping,
/// precision and schedulers. Logs, checkpoints and the progress bar are off
/// unless the config turns them on, and signals are left to the program.
class LEVIN_API Stepper {
 public:
  /// The model must outlive the Stepper.
  explicit Stepper(Trainable& model, const Options& config = {},
                   const Registry& registry = {},
                   std::optional<Group> group = std::nullopt);
  Stepper(Stepper&& other) noexcept;
  Stepper& operator=(Stepper&& other) noexcept;
  ~Stepper();

  /// The callback gets at once the hooks that start a fit, and before them its
  /// state from any checkpoint that has been loaded.
  void add_callback(std::shared_ptr<Callback> callback);

  /// Forward and backward, and the optimizer's step if the window is full.
  /// With several ranks each passes its own batch, which may be empty.
  Report step(Batch batch);

  /// Writes a value of the program's own to the logs now, by default at the
  /// latest step. It also counts towards the epoch's mean.
  void log(std::string_view name, double value,
           std::optional<int64_t> step = std::nullopt);

  /// A validation as in a Trainer's fit: with metrics, hooks and any weight
  /// average. Early stopping and checkpoints then act on its values.
  Results validate(const Loader& loader);

  /// The output of predict_step, on the run's device. It is computed in eval
  /// mode and with any weight average, and involves no other rank.
  at::Tensor predict(Batch batch);

  /// Steps on what is left of the window, steps per-epoch schedulers, and gives
  /// the means and metrics since the last call.
  Results end_epoch();

  /// Calls the closing hooks, which for example leave an EMA in the model.
  void finish();

  /// Whether a limit in the config is reached, or a callback has asked to stop.
  bool should_stop() const;
  int64_t global_step() const;

  /// The view that hooks get: optimizers, logged values, the group.
  Run& run();

  /// Saves all that going on to the same bits needs. `extra` is for the
  /// program's own state, and load() gives it back.
  void save(const std::filesystem::path& path, const StateDict& extra = {});
  StateDict load(const std::filesystem::path& path);

  /// The `extra` of the checkpoint that trainer.resume led to, if any.
  const StateDict& resumed_extra() const;

 private:
  struct Data;
  std::unique_ptr<Data> data_;
};

}  // namespace levin
