#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>

#include <levin/train/hook_caller.h>
#include <levin/train/log/meter_set.h>
#include <levin/train/log/run_folder.h>
#include <levin/train/loop/progress.h>

namespace levin::detail {

/// Sends what log() is given to the meters of the loop that is running, and
/// sends rows, images, histograms and texts to the loggers.
class RunLog {
 public:
  /// Where log() is called from, which decides its defaults.
  enum class Place : uint8_t {
    kEpochHook,
    kTrainingBatch,
    kEvaluationBatch,
    kPrediction
  };

  struct Target {
    MeterSet* meters = nullptr;  // if it is null, log() is an error
    Place place = Place::kEpochHook;
  };

  /// While it lives, log() goes to `target`.
  class Scope {
   public:
    Scope(RunLog& log, Target target)
        : log_(log), outer_(std::exchange(log.target_, target)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { log_.target_ = outer_; }

   private:
    RunLog& log_;
    Target outer_;
  };

  RunLog(Stage stage, const Group& group, const HookCaller& hooks,
         const Progress& progress, const Cursor& cursor, RunFolder& folder)
      : stage_(stage),
        group_(group),
        hooks_(hooks),
        progress_(progress),
        cursor_(cursor),
        folder_(folder) {}

  MeterSet& training_meters() { return training_meters_; }

  /// Between these two calls, log() goes to the training epoch unless a Scope
  /// says otherwise. That cannot be a Scope: it lasts across a Stepper's calls.
  void open_training() { target_ = {.meters = &training_meters_}; }
  void close_training() { target_ = {}; }

  void add(std::string_view name, LoggedValue value, const LogOptions& options);

  /// For a value that a program logs between two calls of its Stepper. It
  /// counts towards the epoch. Such a program may never end an epoch, so this
  /// also returns a row to write now, unless the options rule that out.
  Results add_between_steps(std::string_view name, const LoggedValue& value,
                            LogOptions options);

  /// The names that were logged with prog_bar.
  const std::set<std::string, std::less<>>& progress_bar_names() const {
    return progress_bar_names_;
  }

  /// Adds the epoch to the row. Without a step, the current one is used.
  void write_row(Results row, std::optional<int64_t> step = {}) const;
  void write_image(std::string_view name, const at::Tensor& image) const;
  void write_histogram(std::string_view name, const at::Tensor& values) const;
  void write_text(std::string_view name, std::string_view text) const;

  /// Writes a metric's many values as a file, and as a picture if they are a
  /// matrix.
  void write_table(std::string_view name, const at::Tensor& values) const;

  /// From now on, a log that cannot be written goes here and is not thrown.
  void on_failure(std::function<void(const WriteError&)> handle) {
    on_failure_ = std::move(handle);
  }

 private:
  int64_t current_step() const;
  void try_to(c10::function_ref<void()> write) const;

  Stage stage_;
  const Group& group_;
  const HookCaller& hooks_;
  const Progress& progress_;
  const Cursor& cursor_;
  RunFolder& folder_;
  std::function<void(const WriteError&)> on_failure_;

  MeterSet training_meters_;
  Target target_;
  std::set<std::string, std::less<>> progress_bar_names_;
};

}  // namespace levin::detail
