#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <levin/optim/algorithm.h>
#include <levin/optim/scheduler.h>

namespace levin::detail {

class Updater;

/// What is behind an Optimizer handle.
struct OptimizerParts {
  explicit OptimizerParts(std::unique_ptr<Algorithm> algorithm);

  /// Stops training these parameters.
  void exclude(const NamedTensors& unwanted);

  void set_scheduler(SchedulerConfig config);

  std::unique_ptr<Algorithm> algorithm;
  NamedTensors parameters;

  /// Each group's learning rate as it was configured.
  std::vector<double> initial_lrs;

  std::optional<Scheduler> scheduler;

  /// Under manual optimization, Optimizer::step() calls this, so that the step
  /// goes through the run's Updater. That calls step() again for the update.
  std::function<void(const Closure&)> managed_step;
  bool is_in_managed_step = false;

  /// For a plugin's own optimizer, Context::minimize keeps its Updater here, so
  /// that the gradient buckets are built only once.
  std::shared_ptr<Updater> updater;
};

}  // namespace levin::detail
