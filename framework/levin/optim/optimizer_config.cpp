#include <fmt/format.h>

#include <levin/optim/optimizer_config.h>

namespace levin::detail {
namespace {

OptimizerConfig::Settings read_settings(const Maker& maker,
                                        const Options& options) {
  const double lr = options.get("lr", make_rule(maker, options)->default_lr(),
                                Range::at_least(0));
  return {.options = resolved_copy(options), .lr = lr};
}

OptimizerConfig::GroupEntry read_group(const Options& group,
                                       const Options& shared,
                                       const Maker& maker,
                                       const PluginFinder& plugins) {
  const Options patterns = group["parameters"];
  if (patterns.type() != Options::Type::kList) {
    patterns.as<std::string>();  // fails if it is missing
  }

  // Starting from the group's own options makes errors point there.
  const Options own = group["options"];
  accept_keys(own);
  const Options options =
      own.has_value() ? own.merged(shared).merged(own) : shared.merged({});

  OptimizerConfig::GroupEntry parsed{.patterns = patterns,
                                     .settings = read_settings(maker, options)};
  if (group.contains("lr_scheduler")) {
    parsed.lr_scheduler.emplace(group["lr_scheduler"], plugins);
  }
  return parsed;
}

}  // namespace

std::shared_ptr<UpdateRule> make_rule(const Maker& maker,
                                      const Options& options) {
  options.contains("lr");  // it is known, though the rule does not read it
  return maker.make<UpdateRule>(options);
}

OptimizerConfig::OptimizerConfig(const Options& spec,
                                 const PluginFinder& plugins)
    : maker(find_maker(PluginKind::kOptimizer, spec.get("name", "adam"),
                       spec["name"], plugins)),
      settings(read_settings(maker, spec["options"])) {
  for (const Options& group : spec["groups"].items()) {
    groups.push_back(read_group(group, spec["options"], maker, plugins));
  }
  if (!groups.empty() &&
      make_rule(maker, settings.options.merged({}))->needs_closure()) {
    spec["groups"].fail(
        fmt::format("cannot be used with {}, which moves all parameters as one",
                    maker.name));
  }
  spec.reject_unknown_keys();
}

}  // namespace levin::detail
