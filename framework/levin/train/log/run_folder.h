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
  /// If `earlier` is set, the run writes to that folder and makes no new one.
  RunFolder(fs::path root, std::optional<fs::path> earlier);

  /// Makes a resumed fit use the folder of its checkpoint. Call before open().
  void continue_in(const fs::path& folder);
  bool continues_in_place() const { return continues_in_place_; }

  /// Makes and locks the folder, and tells the other ranks where it is.
  void open(const Group& group);

  /// For a run that may write nothing: it gives all ranks the path, but does
  /// not make the folder.
  void share_path(const Group& group);

  /// The path, for a hook that wants to write there. On rank 0 this makes the
  /// folder if need be, and finds it again if it has been moved.
  fs::path open_on_demand(const Group& group);

  /// Deletes a folder that open() made, if nothing has been written to it. So a
  /// mistake that only shows once plugins are made leaves no empty run behind.
  void remove_if_unused();

  /// Locks a further folder that the run writes to, unless it holds that lock.
  const File& lock(const fs::path& folder);

  /// A new folder has no path until it is opened or its path is shared.
  const std::optional<fs::path>& path() const { return path_; }

  /// What id_of() gives for it. Only rank 0 knows that, once it is open.
  const std::string& id() const { return id_; }

  bool is_open() const { return is_open_; }

 private:
  int64_t next_version() const;
  fs::path make_next_version() const;
  void take(const fs::path& folder);
  void follow_move();

  fs::path root_;
  std::optional<fs::path> path_;
  std::string id_;
  bool is_open_ = false;
  bool is_new_ = false;
  bool continues_in_place_ = false;
  std::list<File> locks_;
  const File* own_lock_ = nullptr;
};

/// Tells a run's folder from another that has taken its name. It is empty for a
/// folder that has none, as those of the first release.
std::string id_of(const fs::path& folder);

/// The N of a folder named version_N.
std::optional<int64_t> version_of(const fs::path& folder);

/// Whether it is such a folder, or was one before it was renamed.
bool is_run_folder(const fs::path& folder);

}  // namespace levin::detail
