#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <levin/optim/lr_curve.h>
#include <levin/optim/maker.h>
#include <levin/optim/plateau.h>

namespace levin::detail {

/// An "lr_scheduler" object, parsed and checked.
class SchedulerConfig {
 public:
  SchedulerConfig(const Options& spec, const PluginFinder& plugins);

  /// What sets the rates, for a fit of a given length.
  struct Course {
    int64_t warmup_steps = 0;

    /// The scheduler's steps after the warm-up, if that is known.
    std::optional<int64_t> planned_count{};

    std::shared_ptr<LrCurve> curve{};
    std::optional<Plateau> plateau{};
    double least_lr = 0;  // what a chainable curve falls towards
  };

  /// `count` is how often the fit will step the scheduler. It may only be
  /// unknown if no length is a share.
  Course course_for(std::optional<int64_t> count) const;

  bool has_shares() const { return warmup_share_ || !shares_.empty(); }

  Options place;
  Maker maker;

  /// It steps once in `frequency` epochs, or in that many optimizer steps.
  int64_t frequency;
  bool steps_per_epoch = true;

  /// The logged value that it watches. Empty for a kind that watches none.
  std::string monitor;

  double warmup_start = 1;

 private:
  /// An option that is given as a share of the fit, or as a list of them.
  struct Share {
    std::string key;
    std::vector<double> values;
    bool is_list;
  };

  void read_warmup(const Options& spec);
  void read_shares(const Options& shares);
  void try_shares(const Options& shares, Course& trial) const;

  /// A copy of the options, with each share turned into a count.
  Options options_for(int64_t planned_count) const;
  void read_curve(const Options& options, Course& into) const;

  Options options_;
  std::vector<Share> shares_;
  int64_t warmup_steps_ = 0;
  std::optional<double> warmup_share_;
};

}  // namespace levin::detail
