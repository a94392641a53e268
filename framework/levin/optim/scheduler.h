#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <levin/optim/algorithm.h>
#include <levin/optim/scheduler_config.h>

namespace levin::detail {

/// How many epochs and optimizer steps a fit will have, where that is known.
struct FitLength {
  std::optional<int64_t> epochs{};
  std::optional<int64_t> steps{};
};

/// Sets the learning rates of some parameter groups: first a warm-up, if there
/// is one, and then a curve or the plateau rule. If a rate has been set by
/// hand, the schedule continues from it wherever PyTorch's does.
class Scheduler {
 public:
  /// `initial_lrs` has a rate for each of the algorithm's groups. A schedule
  /// that depends on the fit's length starts once plan() has given it.
  Scheduler(SchedulerConfig config, Algorithm& algorithm,
            std::vector<size_t> groups, const std::vector<double>& initial_lrs);

  const SchedulerConfig& config() const { return config_; }

  void plan(const FitLength& length);
  void step(std::optional<double> monitored);

  void save(StateDict& state) const;
  void load(const StateDict& state);

 private:
  struct Point {
    double lr;
    std::optional<double> momentum;
  };

  // Below, `index` is a position in groups_.
  Point point_at(int64_t count, size_t index) const;
  double lr_of(size_t index) const { return algorithm_->lr(groups_[index]); }
  bool is_set_by_hand(size_t index) const;

  /// A plateau follows its curve only until the warm-up has ended.
  bool follows_curve() const {
    return !course_.plateau || count_ < course_.warmup_steps;
  }

  /// The rate that follows one that was set by hand, or nothing if the schedule
  /// replaces it.
  std::optional<double> next_by_hand(size_t index);

  /// Puts a group on the curve's current point, or gives it the rate `by_hand`.
  void apply(size_t index, std::optional<double> by_hand);

  /// Applies the current point again, keeping the rates that were set by hand.
  void refresh();

  /// The state of the curve or the plateau, without the count.
  void save_course(StateDict& state) const;
  void load_course(const StateDict& state);

  [[noreturn]] void fail_for_length() const;

  SchedulerConfig config_;
  Algorithm* algorithm_;
  std::vector<size_t> groups_;
  std::vector<double> initial_lrs_;

  /// The rates on the curve. A group with another rate has been set by hand.
  std::vector<double> scheduled_lrs_;
  bool has_reported_override_ = false;

  /// It has no curve while shares wait for the fit's length.
  SchedulerConfig::Course course_;
  int64_t count_ = 0;
};

}  // namespace levin::detail
