#pragma once

#include <functional>

#include <levin/core/step.h>
#include <levin/objective/term_listener.h>
#include <levin/optim/updater.h>
#include <levin/plugin/term.h>

namespace levin::detail {

/// Is told of each point in a training step at which a hook runs or a value is
/// logged. It is the only way from the step's tensor work to either.
class StepListener : public TermListener, public UpdateListener {
 public:
  virtual void after_forward(const Step& step) = 0;

  /// `weight` is 0 if the batch was skipped, or if this rank had no data.
  virtual void after_terms(const Report& report, double weight) = 0;

  /// Runs work that cannot be undone. If a failed step must leave no trace, the
  /// work waits for before_update().
  virtual void when_sure(std::function<void()> work) = 0;

  /// `values` are those of the metrics that have "on_step".
  virtual void after_metrics(const Scalars& values, double weight) = 0;
};

}  // namespace levin::detail
