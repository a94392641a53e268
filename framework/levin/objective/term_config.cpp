#include <levin/objective/term_config.h>

namespace levin::detail {

TermConfig::TermConfig(PluginKind kind, const Options& entry,
                       const Catalog& catalog)
    : weight(entry),
      every_n_steps(entry.get<int64_t>("every_n_steps", 1, Range::at_least(1))),
      plugin(kind, entry, catalog) {
  if (plugin.factory.is_supervised && every_n_steps != 1) {
    entry["every_n_steps"].fail(
        "must be 1, since a supervised loss is a part of the base loss");
  }
  entry.reject_unknown_keys();
}

std::vector<TermConfig> read_terms(const Options& config,
                                   const Catalog& catalog) {
  std::vector<TermConfig> terms;
  std::vector<PluginSpec> plugins;
  for (const auto& [list, kind] :
       {std::pair("losses", PluginKind::kLoss),
        std::pair("regularizers", PluginKind::kRegularizer)}) {
    for (const auto& entry : config[list].items()) {
      plugins.push_back(terms.emplace_back(kind, entry, catalog).plugin);
    }
  }
  check_labels(plugins);
  return terms;
}

}  // namespace levin::detail
