#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <levin/optim/algorithm.h>
#include <levin/optim/optimizer.h>
#include <levin/optim/scheduler.h>

namespace levin::detail {

struct PluginUpdater;

/// What is behind an Optimizer handle.
struct OptimizerParts {
  explicit OptimizerParts(std::unique_ptr<Algorithm> algorithm);

  /// Stops training these parameters.
  void exclude(const NamedTensors& unwanted);

  void set_scheduler(SchedulerConfig config);

  void load(const StateDict& state, Ownership ownership);

  std::unique_ptr<Algorithm> algorithm;
  NamedTensors parameters;

  /// Each group's learning rate as it was configured.
  std::vector<double> initial_lrs;

  /// The rates that a scheduler starts from. They are the configured ones,
  /// unless set_lr() was called before there was a scheduler.
  std::vector<double> base_lrs;
  std::optional<Scheduler> scheduler;

  /// Under manual optimization, Optimizer::step() calls this function, which
  /// hands the step to the run's Updater. When the Updater calls step() in
  /// turn, the flag is set, and step() only runs the algorithm.
  std::function<void(const Closure&)> managed_step;
  bool is_in_managed_step = false;

  /// For a plugin's own optimizer, Context::minimize keeps its Updater here, so
  /// that the gradient buckets are not built again on every step.
  std::shared_ptr<PluginUpdater> plugin_updater;
};

/// The parameters of all these optimizers, each of them once.
NamedTensors parameters_in(std::span<const Optimizer> optimizers);

}  // namespace levin::detail
