#include <levin/optim/optimizer_config.h>
#include <levin/support/choose.h>

namespace levin::detail {
namespace {

std::shared_ptr<const UpdateRule> read_rule(const UpdateRuleKind& kind,
                                            const Options& options,
                                            const UpdateRule* defaults) {
  auto rule = kind.make(defaults);
  rule->read(options);
  options.reject_unknown_keys();
  return rule;
}

}  // namespace

OptimizerConfig::OptimizerConfig(const Options& spec)
    : kind(&choose_row(spec, "name", update_rule_kinds())),
      rule(read_rule(*kind, spec["options"], nullptr)) {
  for (const auto& group : spec["groups"].items()) {
    const Options patterns = group["parameters"];
    if (patterns.type() != Options::Type::kList) {
      patterns.as<std::string>();  // fails if it is missing
    }
    groups.push_back({.patterns = patterns,
                      .rule = read_rule(*kind, group["options"], rule.get())});
  }
  spec.reject_unknown_keys();
}

}  // namespace levin::detail
