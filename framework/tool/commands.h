// The subcommands of `levin`. Results go to standard output, and a failure is
// an exception.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <levin/plugin.h>

namespace levin::tool {

struct PluginArguments {
  std::string name;  // a file, for check
  std::vector<std::string> paths;
  std::string input;
  std::string options = "{}";
  bool as_json = false;
};

/// fit, validate, test, predict, export and find-lr. Returns the exit status.
int run_on_config(int argc, const char* const* argv);

void list_plugins(const PluginArguments& arguments);
void show_plugin(const PluginArguments& arguments);
void run_plugin(const PluginArguments& arguments);

/// Returns whether every plugin in the file passed.
bool check_plugins(const PluginArguments& arguments);

void new_plugin(const std::string& kind_name, const std::string& name);
void inspect(const std::filesystem::path& file);

/// An empty `output` means curves.svg in the run's folder, or for several runs
/// in the current one.
void plot(const std::vector<std::string>& run_folders,
          std::filesystem::path output);

}  // namespace levin::tool
