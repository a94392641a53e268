#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/plugin/factory.h>

namespace levin::detail {

/// A plugin that a file offers.
struct PluginInfo {
  PluginKind kind;
  std::string name;
  std::filesystem::path file;
  std::string entry_symbol;
};

/// Says what a file offers, without running any of its code. A file that this
/// program cannot load is an Error with the cause and both versions.
LEVIN_API std::vector<PluginInfo> inspect_plugin_file(
    const std::filesystem::path& file);

/// The plugin names in a file, even in one that cannot be loaded.
std::vector<std::string> names_in_plugin_file(
    const std::filesystem::path& file);

/// Loads the file. It is never unloaded: autograd nodes, deleters and
/// exceptions point into it, and outlive any plugin object.
LEVIN_API PluginFactory load_factory(const PluginInfo& plugin);

PluginFactory factory_of(PluginKind kind, std::string_view name,
                         const Entry& entry, const Traits& traits);

}  // namespace levin::detail
