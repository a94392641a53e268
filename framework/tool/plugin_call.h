// Finding and calling a plugin without a run, as the `plugins` commands do.
#pragma once

#include <filesystem>
#include <string>

#include <levin/loader/registry.h>
#include <levin/plugin/factory.h>

#include "commands.h"

namespace levin::tool {

/// What `plugins run` and `plugins check` hand to a plugin.
struct PluginInput {
  Batch batch;
  Step step;

  /// From {"output": [...], "batch": {"field": [...]}, "loss": 0.5}, as
  /// float64.
  static PluginInput load(const std::filesystem::path& file);
};

/// The built-in callbacks, and the folders of --path.
Registry registry_for(const PluginArguments& arguments);
Registry with_paths(Registry registry, const PluginArguments& arguments);

/// The plugin of that name, of whichever kind.
detail::PluginFactory find_any(const Registry& registry,
                               const std::string& name);

/// Throws if a plugin of that name could never be chosen.
void check_not_built_in(PluginKind kind, std::string_view name);

/// The value of --options.
Options options_of(const PluginArguments& arguments);

/// Calls compute() on a regularizer or a loss.
Term compute_term(Plugin& plugin, const PluginInput& input,
                  const Context& context);

}  // namespace levin::tool
