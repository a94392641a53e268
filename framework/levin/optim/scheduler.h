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
  bool is_chainable;
  double least_lr = 0;  // what a chainable curve falls towards
  std::optional<Plateau> plateau;
  PerGroupReader per_group;

  /// Whether the curve cannot start before it is told the length of the fit.
  bool needs_length;
};

/// Sets an optimizer's learning rates: first a warm-up, if there is one, and
/// then a curve or the plateau rule. If a rate has been set by hand, the
/// schedule continues from it wherever PyTorch's does.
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
  CurvePoint point_at(int64_t count, size_t group, double initial_lr) const;
  bool is_set_by_hand(size_t group) const;

  /// A plateau follows its curve only until the warm-up has ended.
  bool follows_curve() const {
    return !plateau_ || count_ < config_.warmup_steps;
  }

  /// The rate that follows one that was set by hand, or nothing if the schedule
  /// replaces it.
  std::optional<double> next_by_hand(size_t group);

  /// Puts a group on the curve's current point, or gives it the rate `by_hand`.
  void apply(size_t group, std::optional<double> by_hand);

  /// Applies the current point again, keeping the rates that were set by hand.
  void refresh();

  SchedulerConfig config_;
  Algorithm* algorithm_;
  std::vector<double> initial_lrs_;

  /// The rates on the curve. A group with another rate has been set by hand.
  std::vector<double> scheduled_lrs_;
  bool has_reported_override_ = false;

  std::optional<Plateau> plateau_;
  std::optional<int64_t> planned_count_;
  int64_t count_ = 0;
};

}  // namespace levin::detail
