#include <ATen/ceil_div.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/train/loop/fit_plan.h>

namespace levin::detail {

void FitPlan::measure_training(const Loader& train, const Group& group) {
  train_length =
      measure_pass(train, config_.limit_train_batches, group, "training");

  if (!config_.has_limit) {
    epochs = 1000;
    if (group.rank() == 0) {
      warn(
          "trainer.max_epochs is not set, so it is 1000. Set it to -1 for no "
          "limit");
    }
  }
  if (train_length.limit == 0) {
    epochs = 0;
  }

  if (train_length.limit && epochs) {
    const int64_t window = config_.accumulate_grad_batches;
    const int64_t all = at::ceil_div(*train_length.limit, window) * *epochs;
    steps = std::min(all, config_.max_steps.value_or(all));
  }
}

void FitPlan::schedule_validation() {
  has_validation = true;

  const BatchCount& interval = config_.val_check_interval;
  const std::optional<int64_t>& batches = train_length.limit;
  if (interval.is_all()) {
    return;
  }
  if (!interval.count && batches) {
    validation_period_ = std::max<int64_t>(
        static_cast<int64_t>(static_cast<double>(*batches) * interval.fraction),
        1);
    return;
  }
  if (interval.count && config_.check_val_every_n_epoch && batches > 0 &&
      interval.count > batches) {
    interval.place.fail(fmt::format(
        "is {}, but an epoch has only {} batches. To count across epochs, set "
        "check_val_every_n_epoch to null",
        *interval.count, batches.value_or(0)));
  }
  validation_period_ = interval.limit(std::nullopt);
}

bool FitPlan::is_validation_epoch(const Progress& progress) const {
  const int64_t period = config_.check_val_every_n_epoch.value_or(1);
  return has_validation && (progress.epoch + 1) % period == 0;
}

bool FitPlan::validates_after_batch(const Progress& progress) const {
  if (!is_validation_epoch(progress)) {
    return false;
  }
  if (!validation_period_) {
    return progress.is_data_done;
  }
  const int64_t batches = config_.check_val_every_n_epoch
                              ? progress.batches_in_epoch
                              : progress.batches_in_all;
  return batches % *validation_period_ == 0;
}

bool FitPlan::validates_after_stream(const Progress& progress) const {
  return !validation_period_ && is_validation_epoch(progress);
}

}  // namespace levin::detail
