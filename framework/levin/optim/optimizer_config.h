#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <levin/optim/maker.h>
#include <levin/optim/scheduler_config.h>
#include <levin/optim/update_rule.h>

namespace levin::detail {

/// An optimizer's {"name", "options", "groups"}, parsed and checked. Only the
/// groups' patterns are left to check, since that needs the model.
struct OptimizerConfig {
  OptimizerConfig(const Options& spec, const PluginFinder& plugins);

  /// What a parameter group's rule is constructed from.
  struct Settings {
    /// With the defaults that the rule took.
    Options options;
    double lr;
  };

  struct GroupEntry {
    Options patterns;
    Settings settings;
    std::optional<SchedulerConfig> lr_scheduler{};
  };

  Maker maker;

  /// For the parameters that no group matches.
  Settings settings;
  std::vector<GroupEntry> groups;
};

std::shared_ptr<UpdateRule> make_rule(const Maker& maker,
                                      const Options& options);

}  // namespace levin::detail
