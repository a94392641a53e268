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
  for (const Optimizer& optimizer : optimizers_) {
    if (auto& schedulers = optimizer.parts().scheduler) {
      schedulers->for_each([&](Scheduler& one) { step_if_due(one, event); });
    }
  }
}

void LrSchedule::step_if_due(Scheduler& scheduler, Event event) const {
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
  const auto check = [this](const Scheduler& scheduler) {
    const SchedulerConfig& config = scheduler.config();
    if (!config.monitor.empty()) {
      metrics_.require(config.monitor, config.place["monitor"]);
    }
  };
  for (const Optimizer& optimizer : optimizers_) {
    if (auto& schedulers = optimizer.parts().scheduler) {
      schedulers->for_each(check);
    }
  }
}

}  // namespace levin::detail
