#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <levin/optim/algorithm.h>
#include <levin/optim/scheduler.h>

namespace levin::detail {

/// What is behind an Optimizer handle.
struct OptimizerParts {
  explicit OptimizerParts(std::unique_ptr<Algorithm> algorithm);

  void exclude(const NamedTensors& unwanted);

  std::unique_ptr<Algorithm> algorithm;
  NamedTensors parameters;

  /// Each group's learning rate as it was configured.
  std::vector<double> initial_lrs;

  std::optional<Scheduler> scheduler;

  /// Under manual optimization the run takes over step(), to add its hooks,
  /// gradient sync and loss scaling.
  std::function<void(const Closure&)> managed_step;
};

}  // namespace levin::detail
