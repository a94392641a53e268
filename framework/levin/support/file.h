// Files whose every failure is an Error that names the path.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <string>
#include <string_view>

#include <levin/core/api.h>

namespace levin::detail {

namespace fs = std::filesystem;

/// An open file, closed when this is destroyed.
class LEVIN_API File {
 public:
  enum class Mode : uint8_t { kRead, kReplace, kAppend };

  File(fs::path path, Mode mode);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  uint64_t size() const;

  /// Reads exactly `count` bytes.
  void read_at(uint64_t offset, void* into, size_t count) const;

  /// Reads up to `count` further bytes, and returns 0 at the end.
  size_t read_some(void* into, size_t count);

  void write(std::string_view bytes);
  void write_at(uint64_t offset, std::string_view bytes);

  /// Waits until what was written is on the disk.
  void sync();

  /// Takes an exclusive lock that ends with the process, however it ends.
  bool try_lock();

 private:
  [[noreturn]] void fail(std::string_view action) const;

  fs::path path_;
  int descriptor_;
};

/// A file that appears under its name whole or not at all. Until commit(),
/// an older file of that name stays as it is.
class LEVIN_API AtomicFile {
 public:
  explicit AtomicFile(const fs::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  File& file() { return file_; }
  void commit();

  /// Deletes what killed writers left in a folder that nobody else writes to.
  static void remove_leftovers(const fs::path& folder);

 private:
  fs::path path_;
  fs::path temporary_;
  File file_;
};

LEVIN_API void write_file(const fs::path& path, std::string_view bytes);

/// Makes `link` a second name for `file`, atomically and without a copy where
/// the file system allows.
void duplicate_file(const fs::path& file, const fs::path& link);

LEVIN_API void make_folders(const fs::path& path);

constexpr uint64_t kAnySize = std::numeric_limits<uint64_t>::max();

LEVIN_API std::string read_file(const fs::path& path,
                                uint64_t most_bytes = kAnySize);

/// The file as UTF-8 without a byte-order mark. UTF-16 is converted.
LEVIN_API std::string read_text(const fs::path& path,
                                uint64_t most_bytes = kAnySize);

}  // namespace levin::detail
