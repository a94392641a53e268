// Files whose every failure is an Error that names the path.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <levin/core/error.h>

namespace levin::detail {

namespace fs = std::filesystem;

/// A file could not be written, as when the disk is full.
class LEVIN_API WriteError : public Error {
  using Error::Error;
};

/// An open file, closed when this is destroyed.
class LEVIN_API File {
 public:
  enum class Mode : uint8_t { kRead, kReplace, kAppend };

  /// Errors call the file `name`, if that is given.
  File(const fs::path& path, Mode mode, const fs::path& name = {});
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  uint64_t size() const;
  int descriptor() const { return descriptor_; }

  /// Whether `path` still leads to this very file.
  bool is_at(const fs::path& path) const;

  /// Where the file is now, unless it has been deleted.
  std::optional<fs::path> current_path() const;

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

  /// Throws for the call that has just set errno.
  [[noreturn]] void fail_to_read() const;

 private:
  [[noreturn]] void fail_to_write() const;

  fs::path name_;
  int descriptor_;
};

/// A file that appears under its name whole or not at all. Until commit(),
/// an older file of that name stays as it is. A link, a FIFO or a device is
/// written through, and never replaced.
class LEVIN_API AtomicFile {
 public:
  explicit AtomicFile(const fs::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  File& file() { return file_; }
  void commit();

  /// Whether a path is of a kind that takes the bytes as they come.
  static bool is_stream(const fs::path& path);

  /// Deletes what killed writers left in a folder that nobody else writes to.
  static void remove_leftovers(const fs::path& folder);

 private:
  fs::path path_;
  fs::path temporary_;  // empty for a stream
  File file_;
};

LEVIN_API void write_file(const fs::path& path, std::string_view bytes);

/// Makes `link` a second name for `file`, atomically and without a copy where
/// the file system allows.
void duplicate_file(const fs::path& file, const fs::path& link);

LEVIN_API void make_folders(const fs::path& path);

/// The files that a shell pattern matches, with "part-9" before "part-10". A
/// path that exists stands for itself, whatever its name has in it.
LEVIN_API std::vector<fs::path> paths_matching(const fs::path& pattern);

/// Throws if anything that was printed to std::cout has been lost.
LEVIN_API void flush_standard_output();

/// If a standard stream is closed, the next file or socket would get its
/// number, and with it all that is printed. This fills the gap with one that
/// takes nothing.
void reserve_standard_streams();

constexpr uint64_t kAnySize = std::numeric_limits<uint64_t>::max();

LEVIN_API std::string read_file(const fs::path& path,
                                uint64_t most_bytes = kAnySize);

/// The file as UTF-8 without a byte-order mark. UTF-16 is converted.
LEVIN_API std::string read_text(const fs::path& path,
                                uint64_t most_bytes = kAnySize);

}  // namespace levin::detail
