#include <algorithm>
#include <cstdlib>
#include <sstream>

#include <boost/dll/runtime_symbol_info.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/loader/plugin_catalog.h>
#include <levin/support/env.h>
#include <levin/support/file.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

/// Beside the library itself, so that an installation can be moved.
fs::path installed_plugins() {
  return fs::weakly_canonical(boost::dll::this_line_location()).parent_path() /
         "levin" / "plugins";
}

std::vector<fs::path> paths_from_environment() {
  std::istringstream list(env_variable("LEVIN_PLUGIN_PATH").value_or(""));

  // Unlike in PATH, an empty entry does not mean the current directory.
  std::vector<fs::path> paths;
  for (std::string entry; std::getline(list, entry, ':');) {
    if (!entry.empty()) {
      paths.push_back(fs::absolute(entry));
    }
  }
  return paths;
}

/// A folder's .so files in alphabetical order, or a file itself.
std::vector<fs::path> libraries_at(const fs::path& path) {
  std::error_code unreadable;
  if (fs::is_regular_file(path, unreadable)) {
    return {path};
  }
  std::vector<fs::path> files;
  for (const auto& entry : fs::directory_iterator(path, unreadable)) {
    if (entry.path().extension() == ".so") {
      files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

PluginCatalog::PluginCatalog(std::vector<PluginFactory> own,
                             std::vector<fs::path> paths)
    : own_(std::move(own)), search_path_(std::move(paths)) {
  std::ranges::copy(paths_from_environment(), std::back_inserter(search_path_));
  search_path_.push_back(installed_plugins());
}

void PluginCatalog::scan_file(const fs::path& file, Scan& into) {
  try {
    for (const PluginInfo& plugin : inspect_plugin_file(file)) {
      const auto [first, is_new] =
          into.plugins.emplace(Key(plugin.kind, plugin.name), plugin);
      std::error_code ignored;
      if (!is_new && !fs::equivalent(first->second.file, file, ignored)) {
        notice(
            fmt::format("the {} \"{}\" is taken from {}, which comes before {}",
                        name_of(plugin.kind), plugin.name,
                        first->second.file.string(), file.string()));
      }
    }
  } catch (const Error& error) {
    auto names = names_in_plugin_file(file);
    names.push_back(file.stem().string());
    // A name that an earlier file serves is not held up by this one.
    for (const auto& served : into.plugins) {
      std::erase(names, served.first.second);
    }
    into.refusals.push_back({.names = names, .reason = error.what()});
  }
}

const PluginCatalog::Scan& PluginCatalog::scan(std::string_view wanted) const {
  const std::scoped_lock lock(mutex_);
  if (scan_) {
    return *scan_;
  }

  Scan& scan = scan_.emplace();
  for (const auto& path : search_path_) {
    for (const auto& file : libraries_at(path)) {
      scan_file(file, scan);
    }
  }
  for (const auto& refusal : scan.refusals) {
    if (std::ranges::count(refusal.names, wanted) == 0) {
      warn("skipped " + refusal.reason);
    }
  }
  return scan;
}

// This is an error even if a later file has the same name: training with
// another plugin than the one that was meant would go unnoticed.
void PluginCatalog::check_not_refused(std::string_view name) const {
  for (const auto& refusal : scan(name).refusals) {
    if (std::ranges::count(refusal.names, name) > 0) {
      throw Error(refusal.reason);
    }
  }
}

PluginFactory PluginCatalog::find(PluginKind kind,
                                  std::string_view name) const {
  for (const PluginFactory& factory : own_) {
    if (factory.kind == kind && factory.name == name) {
      return factory;
    }
  }

  check_not_refused(name);
  const Scan& files = scan(name);
  const auto found = files.plugins.find(Key(kind, name));
  if (found == files.plugins.end()) {
    fail_to_find(kind, name);
  }
  return load_factory(found->second);
}

std::map<PluginCatalog::Key, std::string> PluginCatalog::list(
    std::string_view wanted) const {
  std::map<Key, std::string> files;
  for (const PluginFactory& factory : own_) {
    files.emplace(Key(factory.kind, factory.name), "");
  }
  for (const auto& [key, plugin] : scan(wanted).plugins) {
    files.emplace(key, plugin.file.string());
  }
  return files;
}

void PluginCatalog::fail_to_find(PluginKind kind, std::string_view name) const {
  Names of_this_kind;
  for (const BuiltIn& built_in : built_ins_of(kind)) {
    of_this_kind.emplace_back(built_in.name);
  }
  std::string hint;
  for (const auto& [key, file] : list()) {
    if (key.first == kind) {
      of_this_kind.push_back(key.second);
    } else if (key.second == name) {
      hint = fmt::format(" It is {}.", with_article(key.first));
    }
  }

  Names searched;
  for (const auto& path : search_path_) {
    std::error_code ignored;
    searched.push_back(path.string() +
                       (fs::exists(path, ignored) ? "" : " (missing)"));
  }
  throw Error(fmt::format(
      "no {} \"{}\".{} Searched: {}. Found: {}", name_of(kind), abridged(name),
      hint.empty() ? did_you_mean(name, of_this_kind) : hint,
      fmt::join(searched, ", "), quoted_list(of_this_kind)));
}

}  // namespace levin::detail
