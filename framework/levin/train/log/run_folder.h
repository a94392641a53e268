#pragma once

#include <filesystem>
#include <list>
#include <optional>

#include <levin/core/group.h>
#include <levin/support/file.h>

namespace levin::detail {

/// <root>/version_N, where a run writes. Rank 0 makes it and holds its lock.
class RunFolder {
 public:
  /// With `earlier`, the run goes on in that folder.
  RunFolder(fs::path root, std::optional<fs::path> earlier);

  /// Makes and locks the folder, and tells the other ranks where it is.
  void open(const Group& group);

  /// Gives all ranks the path, but makes nothing, in case nobody writes there.
  void agree_on_path(const Group& group);

  /// Locks a further folder that the run writes to.
  void lock(const fs::path& folder);

  /// Unset until it is opened, unless it is an earlier one.
  const std::optional<fs::path>& path() const { return path_; }
  bool is_open() const { return is_open_; }

 private:
  int64_t next_version() const;
  fs::path make_next_version() const;

  fs::path root_;
  std::optional<fs::path> path_;
  bool is_open_ = false;
  std::list<File> locks_;
  std::vector<fs::path> locked_;
};

/// The N of a folder named version_N.
std::optional<int64_t> version_of(const fs::path& folder);

}  // namespace levin::detail
