#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <levin/io/base_weights.h>
#include <levin/train/checkpoint/checkpoint_file.h>
#include <levin/train/checkpoint/checkpoint_writer.h>
#include <levin/train/checkpoint/state_registry.h>
#include <levin/train/checkpoint/training_setup.h>
#include <levin/train/hook_caller.h>
#include <levin/train/log/run_folder.h>

namespace levin::detail {

/// Writes the module's weights and the registered state to checkpoint files,
/// and loads them back.
class Checkpointer {
 public:
  struct Parts {
    const StateRegistry& state;
    const torch::nn::Module& module;
    const HookCaller& hooks;
    const Group& group;
    const RunFolder& folder;
    std::optional<BaseWeights> base;

    /// It throws if the state must not be saved.
    std::function<void()> before_saving;

    /// These go into each file's metadata.
    std::function<std::string()> config_json;
    std::function<TrainingSetup()> setup;
  };

  explicit Checkpointer(Parts parts) : parts_(std::move(parts)) {}

  /// Every rank calls this, and rank 0 writes. The hooks add to `extra`.
  void save(const SavePlan& plan, StateDict extra = {});

  /// Returns once a save in the background has ended. Every rank calls it.
  void wait_for_files();

  /// This rank's own view of such a save, to see early whether it has failed.
  CheckpointWriter& writer() { return writer_; }

  /// Loads the weights and the entries that go with them. Returns the extra
  /// state.
  StateDict load(const Checkpoint& checkpoint);

 private:
  Parts parts_;
  int64_t saved_at_ = 0;
  CheckpointWriter writer_;
  bool is_lagging_ = false;
};

}  // namespace levin::detail
