// The subcommands of `levin`. Results go to standard output, and a failure is
// an exception.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <levin/core/step.h>
#include <levin/loader/registry.h>

namespace levin::tool {

struct PluginArguments {
  std::string name;  // a file, for check
  std::vector<std::string> paths;
  std::string input;
  std::string options = "{}";
  bool as_json = false;
};

/// What `plugins run` and `plugins check` hand to a plugin.
struct PluginInput {
  Batch batch;
  Step step;

  /// From {"output": [...], "batch": {"field": [...]}, "loss": 0.5}, as
  /// float64.
  static PluginInput load(const std::filesystem::path& file);
};

Registry registry_for(const PluginArguments& arguments);

/// The value of --options.
Options options_of(const PluginArguments& arguments);

/// Calls compute() on a regularizer or a loss.
Term compute_term(Plugin& plugin, const PluginInput& input,
                  const Context& context);

void list_plugins(const PluginArguments& arguments);
void show_plugin(const PluginArguments& arguments);
void run_plugin(const PluginArguments& arguments);

/// Returns whether every plugin in the file passed.
bool check_plugins(const PluginArguments& arguments);

void new_plugin(const std::string& kind, const std::string& name);
void inspect(const std::filesystem::path& file);

/// An empty `output` means curves.svg in the run's folder.
void plot(const std::filesystem::path& run_folder,
          std::filesystem::path output);

}  // namespace levin::tool
