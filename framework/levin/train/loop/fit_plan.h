#pragma once

#include <cstdint>
#include <optional>

#include <levin/config/trainer_config.h>
#include <levin/train/loop/batch_fetcher.h>
#include <levin/train/loop/progress.h>

namespace levin::detail {

/// How long a fit will be, and when it validates. At first it knows only the
/// config's limits, and a fit on loaders then adds their lengths.
class FitPlan {
 public:
  explicit FitPlan(const TrainerConfig& config)
      : epochs(config.max_epochs), steps(config.max_steps), config_(config) {}

  void measure_training(const Loader& train, const Group& group);

  /// Call after measure_training(), if there is data to validate on.
  void schedule_validation();

  bool is_validation_epoch(const Progress& progress) const;

  /// Whether the batch that has just ended is followed by a validation.
  bool validates_after_batch(const Progress& progress) const;

  /// The same question, for a stream that has just turned out to be empty.
  bool validates_after_stream(const Progress& progress) const;

  /// These are empty if there is no limit, or if it is not known.
  std::optional<int64_t> epochs;
  std::optional<int64_t> steps;

  PassLength train_length;
  bool has_validation = false;

 private:
  const TrainerConfig& config_;

  /// In batches. If it is empty, validation comes at the end of the data.
  std::optional<int64_t> validation_period_;
};

}  // namespace levin::detail
