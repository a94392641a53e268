#pragma once

#include <string>
#include <vector>

#include <levin/plugin/factory.h>

namespace levin::detail {

/// The "name", "as" and "options" of an entry in one of the config's lists.
struct PluginSpec {
  /// Looks the name up in the catalog. A failure is reported at its place.
  PluginSpec(PluginKind kind, const Options& entry, const Catalog& catalog);

  /// For a plugin that is given by its name alone.
  static PluginSpec named(PluginKind kind, const Options& name,
                          const Catalog& catalog);

  PluginKind kind;
  Options place;
  std::string name;
  PluginFactory factory;

  /// The entry's "as", or else its name.
  std::string label;

  /// Only the plugin's constructor can read and check these.
  Options options;

 private:
  PluginSpec(PluginKind kind, Options place, const Options& name,
             const Catalog& catalog);
};

/// Labels become the names of logged values, so no two may be the same.
void check_labels(const std::vector<PluginSpec>& specs);

}  // namespace levin::detail
