// The config's "trainer" object, read and checked.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <levin/core/options.h>
#include <levin/runtime/process_settings.h>
#include <levin/runtime/tuning.h>

namespace levin::detail {

/// A number of batches, or a fraction of a loader's. As in Lightning, 1 is one
/// batch and 1.0 is all of them.
struct BatchCount {
  std::optional<int64_t> count;
  double fraction = 1;
  Options place;

  static BatchCount read(const Options& trainer, std::string_view key,
                         double fallback);

  bool is_zero() const { return count ? *count == 0 : fraction == 0; }
  bool is_all() const { return !count && fraction == 1; }

  /// As a limit on a loader of `size` batches. Nothing means "until it ends".
  std::optional<int64_t> limit(std::optional<int64_t> size) const;
};

/// A Stepper leaves logging, checkpoints and the terminal alone unless asked.
enum class Driver : uint8_t { kTrainer, kStepper };

struct Settings {
  static Settings from(const Options& trainer, Driver driver);

  // When to stop.
  std::optional<int64_t> max_epochs;
  std::optional<int64_t> max_steps;
  std::optional<double> max_seconds;
  int64_t min_epochs = 0;
  int64_t min_steps = 0;
  bool handles_signals = true;

  // A step.
  int64_t accumulate_grad_batches = 1;
  double gradient_clip = 0;  // 0 is off
  bool clips_by_norm = true;
  bool checks_finite = true;
  bool tracks_grad_norms = false;

  // Which batches.
  BatchCount train_limit, val_limit, test_limit, predict_limit;
  bool shuffles = true;
  BatchCount val_interval;
  std::optional<int64_t> val_every_n_epochs;
  int64_t sanity_batches = 0;  // -1 is all

  // What is written.
  std::filesystem::path root_dir;
  bool resumes_newest = false;
  std::optional<std::filesystem::path> resume_path;
  int64_t log_every_n_steps = 0;
  std::vector<std::string> loggers;
  bool saves_checkpoints = true;
  bool shows_progress = true;
  bool shows_summary = true;
  bool is_dev_run = false;

  TuningOptions tuning;
  ProcessSettings process;
};

/// Seconds, written as a number or as "DD:HH:MM:SS".
std::optional<double> read_duration(const Options& value);

}  // namespace levin::detail
