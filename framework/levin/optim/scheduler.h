#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <levin/core/options.h>
#include <levin/optim/algorithm.h>
#include <levin/optim/curves.h>
#include <levin/optim/plateau.h>

namespace levin::detail {

/// An "lr_scheduler" object, parsed and checked.
struct SchedulerConfig {
  explicit SchedulerConfig(const Options& spec);

  Options place;
  std::string name;

  /// It steps once in `frequency` epochs, or in that many optimizer steps.
  int64_t frequency;
  bool steps_per_epoch;

  /// The logged value that a plateau watches. Empty for the other kinds.
  std::string monitor;

  int64_t warmup_steps = 0;
  double warmup_start = 1;

  Curve curve;
  std::optional<Plateau> plateau;
  PerGroupReader per_group;

  /// Whether the curve cannot start before it is told the length of the fit.
  bool needs_length;
};

/// Sets an optimizer's learning rates: first a warm-up, if there is one, and
/// then a curve or the plateau rule.
class Scheduler {
 public:
  Scheduler(SchedulerConfig config, Algorithm& algorithm,
            std::vector<double> initial_lrs);

  const SchedulerConfig& config() const { return config_; }

  /// Tells it how many epochs and steps the fit will have, where that is known.
  void plan(std::optional<int64_t> epochs, std::optional<int64_t> steps);

  void step(std::optional<double> monitored);

  void save(StateDict& state) const;
  void load(const StateDict& state);

 private:
  void apply();

  SchedulerConfig config_;
  Algorithm* algorithm_;
  std::vector<double> initial_lrs_;

  std::optional<Plateau> plateau_;
  std::optional<int64_t> planned_count_;
  int64_t count_ = 0;
};

}  // namespace levin::detail
