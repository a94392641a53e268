#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <levin/optim/algorithm.h>
#include <levin/optim/optimizer.h>
#include <levin/optim/scheduler_set.h>

namespace levin::detail {

struct OptimizerConfig;
struct PluginUpdater;

/// What is behind an Optimizer handle.
struct OptimizerParts {
  explicit OptimizerParts(std::unique_ptr<Algorithm> algorithm);
  OptimizerParts(const OptimizerConfig& config, const NamedTensors& parameters);

  /// Stops training these parameters.
  void exclude(const NamedTensors& unwanted);

  /// Sets the scheduler of the groups that have none of their own.
  void set_scheduler(SchedulerConfig config);
  bool has_unscheduled_group() const;

  /// Tells the schedulers, and any later ones, how long the fit will be.
  LEVIN_API void plan(const FitLength& length);

  /// The tensors of a sharded state are deferred.
  void save(StateDict& state) const;
  void load(const StateDict& state, Ownership ownership);

  std::unique_ptr<Algorithm> algorithm;
  NamedTensors parameters;

  /// Each group's learning rate as it was configured.
  std::vector<double> initial_lrs;

  /// The rates that a scheduler starts from. They are the configured ones,
  /// unless set_lr() was called before there was a scheduler.
  std::vector<double> base_lrs;

  /// Empty if no group has a scheduler.
  std::optional<SchedulerSet> scheduler;
  std::optional<FitLength> fit_length;

  /// Where set_lr_scheduler() looks for plugins. It is empty for an optimizer
  /// that belongs to no run or Registry.
  PluginFinder plugins;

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
