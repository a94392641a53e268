#pragma once

#include <string>
#include <vector>

#include <levin/plugin/factory.h>

namespace levin::detail {

/// The "name", "as" and "options" of an entry in one of the config's lists.
struct PluginSpec {
  PluginSpec(PluginKind kind, const Options& entry);

  /// Looks the name up. A failure is reported at the name's place.
  PluginFactory find_in(const Catalog& catalog) const;

  PluginKind kind;
  Options place;
  std::string name;

  /// The entry's "as", or else its name.
  std::string label;

  /// Only the plugin's constructor can read and check these.
  Options options;
};

/// Labels become the names of logged values, so no two may be the same.
void check_labels(const std::vector<PluginSpec>& specs);

}  // namespace levin::detail
