#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/options.h>
#include <levin/optim/algorithm.h>
#include <levin/optim/curves.h>
#include <levin/optim/plateau.h>

namespace levin::detail {

/// Sets an optimizer's learning rates: a warm-up, if any, then a curve or the
/// plateau rule.
class Scheduler {
 public:
  Scheduler(const Options& spec, Algorithm& algorithm,
            std::vector<double> initial_lrs);

  /// Tells it how many of its intervals the run will last, if that is known.
  void plan(std::optional<int64_t> intervals);

  void step(std::optional<double> monitored);

  bool steps_per_epoch() const { return steps_per_epoch_; }
  int64_t frequency() const { return frequency_; }

  /// The name of the value that a plateau watches. Empty for other kinds.
  const std::string& monitor() const { return monitor_; }
  const Options& spec() const { return spec_; }

  void save(StateDict& state) const;
  void load(const StateDict& state);

 private:
  void apply();

  Options spec_;
  Algorithm* algorithm_;
  std::vector<double> initial_lrs_;

  bool steps_per_epoch_;
  int64_t frequency_;
  std::string monitor_;
  int64_t warmup_steps_ = 0;
  double warmup_start_ = 1;
  Curve curve_;
  std::optional<Plateau> plateau_;

  std::optional<int64_t> planned_count_;
  int64_t count_ = 0;
};

}  // namespace levin::detail
