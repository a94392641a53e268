#pragma once

#include <cstdint>
#include <span>

#include <levin/optim/optimizer.h>
#include <levin/optim/scheduler.h>
#include <levin/train/log/callback_metrics.h>

namespace levin::detail {

/// Decides when the optimizers' schedulers step. A curve steps as soon as its
/// interval is over. A plateau waits until the interval's values are logged.
class LrSchedule {
 public:
  enum class Event : uint8_t {
    kWeightsUpdated,
    kStepValuesLogged,
    kDataEnded,
    kEpochValuesLogged,
  };

  LrSchedule(std::span<Optimizer> optimizers, const Progress& progress,
             CallbackMetrics& metrics)
      : optimizers_(optimizers), progress_(progress), metrics_(metrics) {}

  /// Steps the schedulers that wait for this event.
  void on(Event event) const;

  /// Throws if a plateau's monitor should have been logged by now, and is not.
  void check_monitor() const;

 private:
  void step_if_due(Scheduler& scheduler, Event event) const;

  std::span<Optimizer> optimizers_;
  const Progress& progress_;
  CallbackMetrics& metrics_;
};

}  // namespace levin::detail
