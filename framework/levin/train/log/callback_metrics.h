#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <levin/core/options.h>
#include <levin/train/log/meter_set.h>
#include <levin/train/loop/fit_plan.h>

namespace levin::detail {

/// The latest value of each logged name, for hooks, monitors and schedulers to
/// read. Lightning calls them callback_metrics.
class CallbackMetrics {
 public:
  CallbackMetrics(MeterSet& training, const Group& group,
                  const Progress& progress, const FitPlan& plan)
      : training_(training), group_(group), progress_(progress), plan_(plan) {}

  /// Records values of an epoch, which are the same on all ranks.
  void publish(const Results& values);
  const Results& results() const { return results_; }

  /// The value of the current training step, or else the latest epoch value.
  std::optional<double> find(std::string_view name) const;

  /// The value, if it was computed with the weights as they are now. Every rank
  /// must call this, and all get the same answer.
  std::optional<double> find_fresh(std::string_view name);

  /// Returns a message if the loop that should log `name` has run and did not
  /// log it.
  std::optional<std::string> explain_missing(const std::string& name) const;

  /// Throws that message, if there is one, as an Error at `place`.
  void require(const std::string& name, const Options& place) const;

  void save(StateDict& state) const;
  void load(const StateDict& state);

 private:
  MeterSet& training_;
  const Group& group_;
  const Progress& progress_;
  const FitPlan& plan_;

  Results results_;
  Results measured_at_;  // the global step of each result
};

}  // namespace levin::detail
