#pragma once

#include <cstdint>

#include <levin/optim/optimizer.h>
#include <levin/train/log/callback_metrics.h>

namespace levin::detail {

/// Decides when an optimizer's scheduler steps. A curve steps as soon as its
/// interval is over. A plateau waits until the interval's values are logged.
class LrSchedule {
 public:
  enum class Event : uint8_t {
    kWeightsUpdated,
    kStepValuesLogged,
    kDataEnded,
    kEpochValuesLogged,
  };

  /// With a null optimizer, it does nothing.
  LrSchedule(Optimizer* optimizer, const Progress& progress,
             CallbackMetrics& metrics)
      : optimizer_(optimizer), progress_(progress), metrics_(metrics) {}

  /// Steps the scheduler, if this is the event that it waits for.
  void on(Event event) const;

  /// Throws if a plateau's monitor should have been logged by now, and is not.
  void check_monitor() const;

 private:
  Optimizer* optimizer_;
  const Progress& progress_;
  CallbackMetrics& metrics_;
};

}  // namespace levin::detail
