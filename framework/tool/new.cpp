#include <cctype>
#include <iostream>
#include <map>

#include <fmt/format.h>

#include <levin/support/file.h>

#include "commands.h"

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

}  // namespace

void new_plugin(const std::string& kind, const std::string& name) {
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
    auto text = replaced(std::string(template_file(source)), "my_plugin", name);
    text = replaced(text, "MyPlugin", class_name(name));
    text = replaced(text, "\"regularizers\"",
                    fmt::format("\"{}{}\"", kind, kind == "loss" ? "es" : "s"));
    detail::write_file(folder / target, text);
  };
  detail::make_folders(folder);
  write(kind + ".cpp", name + ".cpp");
  write("CMakeLists.txt", "CMakeLists.txt");
  write("README.md", "README.md");
  std::cout << fmt::format(
      "Wrote {0}/{0}.cpp. {0}/README.md says how to build it and switch it "
      "on.\n",
      name);
}

}  // namespace levin::tool
