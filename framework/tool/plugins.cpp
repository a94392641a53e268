// levin plugins list and show.
#include <iostream>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/callbacks/table.h>
#include <levin/core/text.h>
#include <levin/loader/plugin_catalog.h>

#include "commands.h"
#include "plugin_call.h"

namespace levin::tool {
namespace {

using detail::json_string;
using detail::Names;
using detail::Recipe;

std::string identity_fields(PluginKind kind, const std::string& name,
                            const std::string& file) {
  return fmt::format(R"("name": {}, "kind": {}, "file": {})", json_string(name),
                     json_string(detail::name_of(kind)),
                     file.empty() ? "null" : json_string(file));
}

void show_as_json(const Recipe& recipe) {
  Names options;
  for (const auto& [name, type, fallback, help] : recipe.options) {
    options.push_back(
        fmt::format(R"({{"name": {}, "type": {}, "default": {}, "help": {}}})",
                    json_string(name), json_string(type),
                    fallback.empty() ? "null" : fallback, json_string(help)));
  }
  std::cout << fmt::format(
      "{{{}, \"help\": {}, \"options\": [{}]}}\n",
      identity_fields(recipe.kind, recipe.name, recipe.file),
      json_string(recipe.help), fmt::join(options, ", "));
}

}  // namespace

void list_plugins(const PluginArguments& arguments) {
  detail::TableRows rows = {{"Name", "Kind", "File"}};
  Names objects;
  for (const auto& [key, file] : registry_for(arguments).catalog()->list()) {
    rows.push_back({key.second, std::string(detail::name_of(key.first)),
                    file.empty() ? "(built in)" : file});
    objects.push_back("{" + identity_fields(key.first, key.second, file) + "}");
  }
  std::cout << (arguments.as_json
                    ? fmt::format("[\n  {}\n]\n", fmt::join(objects, ",\n  "))
                    : detail::format_table(rows, 3));
}

void show_plugin(const PluginArguments& arguments) {
  const Recipe recipe = find_any(registry_for(arguments), arguments.name);
  if (arguments.as_json) {
    show_as_json(recipe);
    return;
  }

  std::cout << fmt::format("{}: a {} from {}\n", recipe.name,
                           detail::name_of(recipe.kind),
                           recipe.file.empty() ? "Levin itself" : recipe.file);
  if (!recipe.help.empty()) {
    std::cout << recipe.help << '\n';
  }
  if (recipe.options.empty()) {
    std::cout << "\nIt has no table of options.\n";
  }
  for (const auto& [name, type, fallback, help] : recipe.options) {
    std::cout << fmt::format("\n  {} ({}{}{})\n      {}\n", name, type,
                             fallback.empty() ? "" : ", default ", fallback,
                             help);
  }
}

}  // namespace levin::tool
