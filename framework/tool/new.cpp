#include <cctype>
#include <iostream>
#include <map>

#include <fmt/format.h>

#include <levin/support/file.h>

#include "commands.h"
#include "plugin_call.h"

namespace levin::tool {
namespace {

std::string_view template_file(const std::string& name) {
  static const std::map<std::string, std::string_view> files = {
#include "templates.inc"
  };
  return files.at(name);
}

std::string replaced(std::string text, std::string_view from,
                     std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos;
       at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

/// "label_smoothing" gives "LabelSmoothing".
std::string class_name(const std::string& name) {
  std::string camel;
  char before = '_';
  for (const char letter : name) {
    if (letter != '_') {
      camel += before == '_' ? static_cast<char>(std::toupper(letter)) : letter;
    }
    before = letter;
  }
  return camel;
}

/// The line of a config that switches "my_plugin" on.
std::string_view config_line(PluginKind kind) {
  switch (kind) {
    case PluginKind::kLoss:
      return R"("losses": [{"name": "my_plugin"}])";
    case PluginKind::kMetric:
      return R"("metrics": [{"name": "my_plugin"}])";
    case PluginKind::kCallback:
      return R"("callbacks": [{"name": "my_plugin"}])";
    case PluginKind::kLogger:
      return R"("trainer": {"logger": ["csv", "my_plugin"]})";
    case PluginKind::kOptimizer:
      return R"("optimizer": {"name": "my_plugin"})";
    case PluginKind::kScheduler:
      return R"("lr_scheduler": {"name": "my_plugin", "interval": "step"})";
    default:
      return R"("regularizers": [{"name": "my_plugin"}])";
  }
}

}  // namespace

void new_plugin(const std::string& kind_name, const std::string& name) {
  const auto kind =
      static_cast<PluginKind>(std::ranges::find(detail::kKindNames, kind_name) -
                              detail::kKindNames.begin());
  check_not_built_in(kind, name);
  if (!detail::is_plugin_name(name) || std::isalpha(name.front()) == 0) {
    throw Error(
        fmt::format("expected a name of up to 63 letters, digits and "
                    "underscores that starts with a letter, found \"{}\"",
                    name));
  }
  for (const std::string_view taken :
       {"all", "clean", "help", "install", "c10", "torch", "torch_cpu"}) {
    if (name == taken) {
      throw Error(fmt::format(
          "CMake has a target \"{}\" already. Choose another name", name));
    }
  }
  const std::filesystem::path folder = name;
  if (std::filesystem::exists(folder)) {
    throw Error(fmt::format(
        "\"{}\" exists already. Choose another name, or another place", name));
  }

  const auto write = [&](const std::string& source, const std::string& target) {
    auto text =
        replaced(std::string(template_file(source)),
                 config_line(PluginKind::kRegularizer), config_line(kind));
    text = replaced(text, "my_plugin", name);
    text = replaced(text, "MyPlugin", class_name(name));
    detail::write_file(folder / target, text);
  };
  detail::make_folders(folder);
  write(kind_name + ".cpp", name + ".cpp");
  write("CMakeLists.txt", "CMakeLists.txt");
  write("README.md", "README.md");
  std::cout << fmt::format(
      "Wrote {0}/{0}.cpp. {0}/README.md says how to build it and switch it "
      "on.\n",
      name);
}

}  // namespace levin::tool
