#include <algorithm>
#include <charconv>
#include <fstream>
#include <random>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/train/log/run_folder.h>

namespace levin::detail {

RunFolder::RunFolder(fs::path root, std::optional<fs::path> earlier)
    : root_(std::move(root)), path_(std::move(earlier)) {}

void RunFolder::continue_in(const fs::path& folder) {
  path_ = folder;
  continues_in_place_ = true;
}

void RunFolder::open(const Group& group) {
  if (std::exchange(is_open_, true)) {
    return;
  }
  std::string path;
  if (group.rank() == 0) {
    is_new_ = !path_;
    path = path_ ? *path_ : make_next_version();
    take(path);
  }
  path_ = group.all_gather(path).front();
}

fs::path RunFolder::open_on_demand(const Group& group) {
  // The other ranks were told the path at the start.
  if (group.rank() == 0) {
    open(Group());
    follow_move();
    is_new_ = false;  // the caller may count on the folder from now on
  }
  return path_.value_or("");
}

void RunFolder::remove_if_unused() {
  if (!std::exchange(is_new_, false) || !path_) {
    return;
  }
  // Only log_dir() leads to the folder, so all that it holds is the lock.
  std::error_code ignored;
  fs::remove(*path_ / ".lock", ignored);
  if (fs::remove(*path_, ignored)) {
    path_.reset();
    is_open_ = false;
  }
}

void RunFolder::take(const fs::path& folder) {
  own_lock_ = &lock(folder);
  id_ = id_of(folder);
  if (id_.empty()) {
    std::random_device random;
    id_ = fmt::format("{:08x}{:08x}", random(), random());
    File(folder / ".lock", File::Mode::kAppend).write(id_);
  }
}

// Another run may have taken the old name, so nothing more is written there.
void RunFolder::follow_move() {
  const fs::path old = path_.value_or("");
  if (own_lock_ == nullptr || own_lock_->is_at(old / ".lock")) {
    return;
  }
  const auto moved_lock = own_lock_->current_path();
  const fs::path now =
      moved_lock ? moved_lock->parent_path() : make_next_version();
  take(now);
  path_ = now;
  warn(fmt::format("{}: the run's folder has been {}. The run goes on in {}",
                   old.string(), moved_lock ? "moved" : "deleted",
                   now.string()));
}

void RunFolder::share_path(const Group& group) {
  const fs::path own =
      path_.value_or(root_ / fmt::format("version_{}", next_version()));
  path_ = group.all_gather(own.string()).front();
}

int64_t RunFolder::next_version() const {
  int64_t next = 0;
  std::error_code no_root_yet;
  for (const auto& entry : fs::directory_iterator(root_, no_root_yet)) {
    next = std::max(next, version_of(entry.path()).value_or(-1) + 1);
  }
  return next;
}

fs::path RunFolder::make_next_version() const {
  make_folders(root_);

  // Of two runs that start together, only one can create a folder.
  for (int64_t next = next_version();; ++next) {
    auto folder = root_ / fmt::format("version_{}", next);
    std::error_code error;
    if (fs::create_directory(folder, error)) {
      return folder;
    }
    if (error) {
      throw Error(fmt::format("{}: cannot make this folder: {}",
                              folder.string(), error.message()));
    }
  }
}

const File& RunFolder::lock(const fs::path& folder) {
  for (const File& held : locks_) {
    if (held.is_at(folder / ".lock")) {
      return held;
    }
  }
  make_folders(folder);
  if (!locks_.emplace_back(folder / ".lock", File::Mode::kAppend).try_lock()) {
    locks_.pop_back();
    throw Error(fmt::format(
        "{}: another run is writing to this folder. Wait for it, or set "
        "another trainer.default_root_dir",
        folder.string()));
  }
  AtomicFile::remove_leftovers(folder);
  AtomicFile::remove_leftovers(folder / "checkpoints");
  return locks_.back();
}

std::string id_of(const fs::path& folder) {
  std::string id;
  std::ifstream(folder / ".lock") >> id;
  return id;
}

bool is_run_folder(const fs::path& folder) {
  std::error_code unreadable;
  return version_of(folder) || (fs::exists(folder / ".lock", unreadable) &&
                                fs::exists(folder / "config.json", unreadable));
}

std::optional<int64_t> version_of(const fs::path& folder) {
  constexpr std::string_view kPrefix = "version_";
  const std::string name = folder.filename();
  if (!name.starts_with(kPrefix)) {
    return std::nullopt;
  }
  uint32_t version = 0;
  const char* end = name.data() + name.size();
  const auto result =
      std::from_chars(name.data() + kPrefix.size(), end, version);
  return result.ec == std::errc() && result.ptr == end ? std::optional(version)
                                                       : std::nullopt;
}

}  // namespace levin::detail
