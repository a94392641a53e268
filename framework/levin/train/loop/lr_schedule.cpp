#include <levin/optim/optimizer_parts.h>
#include <levin/train/loop/lr_schedule.h>

namespace levin::detail {
namespace {

LrSchedule::Event awaited_event(const SchedulerConfig& config) {
  using enum LrSchedule::Event;
  if (config.monitor.empty()) {
    return config.steps_per_epoch ? kDataEnded : kWeightsUpdated;
  }
  return config.steps_per_epoch ? kEpochValuesLogged : kStepValuesLogged;
}

}  // namespace

void LrSchedule::on(Event event) const {
  if (optimizer_ == nullptr || !optimizer_->parts().scheduler) {
    return;
  }
  Scheduler& scheduler = *optimizer_->parts().scheduler;
  const SchedulerConfig& config = scheduler.config();
  const int64_t intervals =
      config.steps_per_epoch ? progress_.epoch + 1 : progress_.global_step;
  if (event != awaited_event(config) || intervals % config.frequency != 0) {
    return;
  }

  // A plateau skips an old value, which would count as no improvement.
  if (config.monitor.empty()) {
    scheduler.step(std::nullopt);
  } else if (const auto value = metrics_.find_fresh(config.monitor)) {
    scheduler.step(value);
  }
}

void LrSchedule::check_monitor() const {
  if (optimizer_ == nullptr || !optimizer_->parts().scheduler) {
    return;
  }
  const SchedulerConfig& config = optimizer_->parts().scheduler->config();
  if (!config.monitor.empty()) {
    metrics_.require(config.monitor, config.place["monitor"]);
  }
}

}  // namespace levin::detail
