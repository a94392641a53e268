#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include <levin/train/checkpoint/checkpointer.h>
#include <levin/train/loop/fit_control.h>

namespace levin::detail {

/// Decides at each boundary of a fit whether to stop and what to save.
class CheckpointTrigger {
 public:
  struct Parts {
    const std::vector<Monitor*>& monitors;
    Run& run;
    const TrainerConfig& config;
    const Progress& progress;
    const RunFolder& folder;
    CallbackMetrics& metrics;
    FitControl& control;
    Checkpointer& checkpointer;
  };

  explicit CheckpointTrigger(const Parts& parts) : parts_(parts) {}

  /// Asks the monitors, syncs the stop flags, and saves what is due. Every rank
  /// must call it.
  void at(Boundary boundary);

  /// It is known once the fit has ended.
  const std::optional<std::filesystem::path>& best_checkpoint() const {
    return best_checkpoint_;
  }

 private:
  Parts parts_;

  /// After an interruption, the fit only wraps up its epoch for the logs. The
  /// state to resume from is the one at the interruption.
  bool was_interrupted_ = false;
  std::optional<std::filesystem::path> best_checkpoint_;
};

}  // namespace levin::detail
