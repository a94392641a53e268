#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <levin/config/trainer_values.h>
#include <levin/distributed/launch.h>
#include <levin/runtime/process_settings.h>
#include <levin/runtime/tuning.h>

namespace levin::detail {

/// Which class a run belongs to. A Stepper writes no files and draws nothing
/// unless the config asks for it, and it never handles signals.
enum class Driver : uint8_t { kTrainer, kStepper };

/// The config's "trainer" object, parsed and checked. Each member is the key of
/// the same name, and its initializer gives the key's default and its range.
/// To add a key, add a member. docs/config.md says what the keys mean.
struct TrainerConfig {
  TrainerConfig(Options trainer, Driver driver);

  static constexpr auto kFromZero = Range::at_least(0);
  static constexpr auto kFromOne = Range::at_least(1);

  /// After the constructor, this only serves to give an error its place.
  Options keys;
  bool is_trainer;

  // When to stop.
  std::optional<int64_t> max_epochs = read_limit(keys["max_epochs"]);
  std::optional<int64_t> max_steps = read_limit(keys["max_steps"]);
  std::optional<double> max_time = read_duration(keys["max_time"]);
  int64_t min_epochs = keys.find<int64_t>("min_epochs", kFromZero).value_or(0);
  int64_t min_steps = keys.find<int64_t>("min_steps", kFromZero).value_or(0);
  bool handle_signals = keys.get("handle_signals", true) && is_trainer;

  // Which batches.
  BatchCount limit_train_batches =
      read_batch_count(keys, "limit_train_batches", 1);
  BatchCount limit_val_batches = read_batch_count(keys, "limit_val_batches", 1);
  BatchCount limit_test_batches =
      read_batch_count(keys, "limit_test_batches", 1);
  BatchCount limit_predict_batches =
      read_batch_count(keys, "limit_predict_batches", 1);
  int64_t num_sanity_val_steps =
      keys.get<int64_t>("num_sanity_val_steps", 2, Range::at_least(-1));
  BatchCount val_check_interval =
      read_batch_count(keys, "val_check_interval", 1);
  std::optional<int64_t> check_val_every_n_epoch =
      read_period(keys, "check_val_every_n_epoch");
  BatchCount overfit_batches = read_batch_count(keys, "overfit_batches", 0);

  // What is written.
  std::filesystem::path default_root_dir = std::filesystem::absolute(
      keys.get<std::filesystem::path>("default_root_dir", "levin_logs"));
  Resume resume = read_resume(keys["resume"]);
  std::optional<std::filesystem::path> base_weights =
      keys.find<std::filesystem::path>("base_weights");
  int64_t log_every_n_steps =
      keys.get<int64_t>("log_every_n_steps", 50, kFromZero);
  std::vector<Options> logger = read_loggers(keys, "logger", is_trainer);
  bool enable_checkpointing = keys.get("enable_checkpointing", is_trainer);
  bool checkpoint_in_background = keys.get("checkpoint_in_background", false);
  bool enable_progress_bar = keys.get("enable_progress_bar", is_trainer);
  bool enable_model_summary = keys.get("enable_model_summary", is_trainer);

  // A step.
  int64_t accumulate_grad_batches =
      keys.get<int64_t>("accumulate_grad_batches", 1, kFromOne);
  double gradient_clip_val =
      keys.find<double>("gradient_clip_val", kFromZero).value_or(0);
  std::string gradient_clip_algorithm =
      keys.choice("gradient_clip_algorithm", {"norm", "value"});
  CompileMode compile = read_compile_mode(keys, "compile");
  bool check_finite = keys.get("check_finite", true);
  bool track_grad_norms = keys.get("track_grad_norms", false);

  // The tuned path.
  std::string matmul = keys.choice("matmul", {"auto", "onednn", "stock"});
  bool tuned = keys.get("tuned", true);
  bool channels_last = keys.find<bool>("channels_last").value_or(false);
  bool flush_denormals = keys.get("flush_denormals", true);

  // The process, and debugging.
  std::optional<int> threads =
      keys.find<int>("threads", Range::between(1, 4096));
  bool deterministic = keys.get("deterministic", false);
  bool detect_anomaly = keys.get("detect_anomaly", false);
  int64_t fast_dev_run = read_count_or_flag(keys, "fast_dev_run");

  // Devices and ranks.
  std::string accelerator =
      keys.choice("accelerator", {"auto", "cpu", "cuda", "gpu"});
  Precision precision = read_precision(keys, "precision");
  Devices devices = read_devices(keys, "devices");
  double timeout = keys.get("timeout", 1800.0,
                            {.low = 0, .high = 2e6, .excludes_low = true});
  double bucket_cap_mb = keys.get("bucket_cap_mb", 4.0, Range::between(0, 1e6));
  bool sync_batchnorm = keys.get("sync_batchnorm", false);
  bool shard_optimizer = keys.get("shard_optimizer", false);
  std::string gradient_compression =
      keys.choice("gradient_compression", {"none", "bf16"});

  /// False if the config sets no limit of any kind, not even -1 epochs.
  bool has_limit =
      keys.contains("max_epochs") || max_steps || max_time || fast_dev_run > 0;

  bool allows_shuffle() const { return overfit_batches.is_zero(); }
  int64_t bucket_bytes() const;

  /// The keys in the form in which the lower layers take them.
  TuningOptions tuning_options() const;
  ProcessSettings process_settings() const;
  LaunchOptions launch_options() const;
  Placement placement(int gpu_rank) const;

 private:
  void check_combinations() const;
  void check_devices() const;
  void apply_fast_dev_run();
};

}  // namespace levin::detail
