#pragma once

#include <memory>
#include <vector>

#include <levin/optim/update_rule.h>

namespace levin::detail {

/// An optimizer's {"name", "options", "groups"}, parsed and checked. Only the
/// groups' patterns are left to check, since that needs the model.
struct OptimizerConfig {
  explicit OptimizerConfig(const Options& spec);

  struct ParameterGroup {
    Options patterns;
    std::shared_ptr<const UpdateRule> rule;
  };

  const UpdateRuleKind* kind;

  /// The rule for the parameters that no group matches.
  std::shared_ptr<const UpdateRule> rule;
  std::vector<ParameterGroup> groups;
};

}  // namespace levin::detail
