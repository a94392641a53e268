#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include <c10/util/FunctionRef.h>

#include <levin/config/trainer_config.h>
#include <levin/plugin/behaviours.h>
#include <levin/train/log/callback_metrics.h>

namespace levin::detail {

/// The points in a fit at which all state is consistent, and can be saved.
enum class Boundary : uint8_t {
  kStepEnd,
  kValidationEnd,
  kEpochEnd,
  kInterruption,  // the fit stops in the middle of an epoch, or on a signal
  kFitEnd,
};

/// What a monitor is told at a boundary.
struct MonitorInput {
  Boundary boundary;
  Run& run;
  const TrainerConfig& config;
  const Progress& progress;
  CallbackMetrics& metrics;

  /// Call it on all ranks before looking at files that earlier plans named.
  c10::function_ref<void()> wait_for_files;

  /// Whether the run has resumed in the folder of its checkpoint.
  bool continues_in_place = false;

  /// Whether a signal is ending the fit. It is only set for plan_saves().
  bool has_signal = false;

  /// Whether it is time to look at an epoch's values. After a validation at the
  /// end of the data it is not, because the training values are still to come.
  bool has_epoch_values() const {
    return boundary == Boundary::kEpochEnd ||
           (boundary == Boundary::kValidationEnd && !progress.is_data_done);
  }
};

struct SavePlan {
  /// The files to write, all with the same contents, and then those to delete.
  std::vector<std::filesystem::path> write{};
  std::vector<std::filesystem::path> remove{};

  /// It is false after an interruption, whose state is the one to resume from.
  bool is_resume_point = true;

  /// Whether the files may be written in the background.
  bool may_lag = false;

  /// What Trainer::best_checkpoint() will return.
  std::optional<std::filesystem::path> best{};
};

/// A built-in callback that acts on logged values. It is called at boundaries,
/// and so after every hook that could log one.
class Monitor : public Callback {
 public:
  /// It may ask the run to stop.
  virtual void check(const MonitorInput& /*input*/) {}

  /// Adds to the plan. All ranks must decide alike whether anything is written.
  virtual void plan_saves(const MonitorInput& /*input*/, SavePlan& /*plan*/) {}
};

}  // namespace levin::detail
