#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/loader/plugin_file.h>

namespace levin::detail {

/// The program's own plugins, then those in the files on the search path. The
/// folders are scanned once, when a name is first looked for in them.
class LEVIN_API PluginCatalog final : public Catalog {
 public:
  using Key = std::pair<PluginKind, std::string>;

  PluginCatalog(std::vector<PluginFactory> own,
                std::vector<std::filesystem::path> paths);

  PluginFactory find(PluginKind kind, std::string_view name) const override;

  /// Every plugin and its file, without loading any. The program's own have no
  /// file. A bad file gets a warning, unless it might offer `wanted`.
  std::map<Key, std::string> list(std::string_view wanted = "") const;

  /// Throws the reason, if a file that might offer `name` was refused.
  void check_not_refused(std::string_view name) const;

 private:
  struct Refusal {
    std::vector<std::string> names;  // what somebody might ask for it by
    std::string reason;
  };
  struct Scan {
    std::map<Key, PluginInfo> plugins;
    std::vector<Refusal> refusals;
  };

  const Scan& scan(std::string_view wanted) const;
  static void scan_file(const std::filesystem::path& file, Scan& into);
  [[noreturn]] void fail_to_find(PluginKind kind, std::string_view name) const;

  std::vector<PluginFactory> own_;
  std::vector<std::filesystem::path> search_path_;

  mutable std::mutex mutex_;
  mutable std::optional<Scan> scan_;
};

}  // namespace levin::detail
