// levin plugins list and show.
#include <iostream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <levin/io/json.h>
#include <levin/loader/plugin_catalog.h>
#include <levin/support/table.h>

#include "commands.h"
#include "plugin_call.h"

namespace levin::tool {
namespace {

using detail::Json;
using detail::PluginFactory;

Json identity_json(PluginKind kind, const std::string& name,
                   const std::string& file) {
  return {{"name", name},
          {"kind", detail::name_of(kind)},
          {"file", file.empty() ? Json(nullptr) : Json(file)}};
}

Json default_json(const PluginFactory& factory, const OptionInfo& option) {
  if (option.fallback.empty()) {
    return nullptr;
  }
  if (!Json::accept(option.fallback)) {
    throw Error(fmt::format(
        "{}: its option table gives \"{}\" the default {}, expected JSON",
        factory.name, option.name, option.fallback));
  }
  return Json::parse(option.fallback);
}

void show_as_json(const PluginFactory& factory) {
  Json json = identity_json(factory.kind, factory.name, factory.file);
  json["help"] = factory.help;
  json["options"] = Json::array();
  for (const OptionInfo& option : factory.options) {
    json["options"].push_back({{"name", option.name},
                               {"type", option.type},
                               {"default", default_json(factory, option)},
                               {"help", option.help}});
  }
  std::cout << detail::one_line_json(json) << '\n';
}

}  // namespace

void list_plugins(const PluginArguments& arguments) {
  detail::TableRows rows = {{"Name", "Kind", "File"}};
  Json list = Json::array();
  for (const auto& [key, file] : registry_for(arguments).catalog()->list()) {
    rows.push_back({key.second, std::string(detail::name_of(key.first)),
                    file.empty() ? "(built in)" : file});
    list.push_back(identity_json(key.first, key.second, file));
  }
  std::cout << (arguments.as_json ? detail::indented_json(list) + "\n"
                                  : detail::format_table(rows, 3));
}

void show_plugin(const PluginArguments& arguments) {
  const PluginFactory factory =
      find_any(registry_for(arguments), arguments.name);
  if (arguments.as_json) {
    show_as_json(factory);
    return;
  }

  std::cout << fmt::format(
      "{}: {} from {}\n", factory.name, detail::with_article(factory.kind),
      factory.file.empty() ? "Levin itself" : factory.file);
  if (!factory.help.empty()) {
    std::cout << factory.help << '\n';
  }
  if (factory.options.empty()) {
    std::cout << "\nIt has no table of options.\n";
  }
  for (const auto& [name, type, fallback, help] : factory.options) {
    std::cout << fmt::format("\n  {} ({}{}{})\n      {}\n", name, type,
                             fallback.empty() ? "" : ", default ", fallback,
                             help);
  }
}

}  // namespace levin::tool
