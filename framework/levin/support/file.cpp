#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>

#include <boost/endian/conversion.hpp>
#include <boost/nowide/utf/convert.hpp>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <levin/core/error.h>
#include <levin/support/file.h>

namespace levin::detail {
namespace {

constexpr std::string_view kTemporaryExtension = ".partial";

int open_flags(File::Mode mode) {
  if (mode == File::Mode::kRead) {
    return O_RDONLY;
  }
  return O_WRONLY | O_CREAT |
         (mode == File::Mode::kAppend ? O_APPEND : O_TRUNC);
}

fs::path temporary_beside(const fs::path& path) {
  static std::atomic<uint64_t> count = 0;
  return fmt::format("{}.{}-{}{}", path.string(), ::getpid(), count++,
                     kTemporaryExtension);
}

void rename_durably(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::rename(from, to, error);
  if (error) {
    throw Error(
        fmt::format("{}: cannot write: {}", to.string(), error.message()));
  }
  // The new name is only safe from a power cut once its folder is synced.
  File(fs::absolute(to).parent_path(), File::Mode::kRead).sync();
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::u16string units(bytes.size() / 2, u'\0');
  bytes.copy(reinterpret_cast<char*>(units.data()), 2 * units.size());
  if (big_endian) {
    std::ranges::transform(units, units.begin(),
                           boost::endian::endian_reverse<char16_t>);
  }
  return boost::nowide::utf::convert_string<char>(units.data(),
                                                  units.data() + units.size());
}

}  // namespace

File::File(fs::path path, Mode mode)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(), open_flags(mode) | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) {
    fail(mode == Mode::kRead ? "read" : "write");
  }
}

File::~File() {
  ::close(descriptor_);
}

void File::fail(std::string_view action) const {
  const auto cause = std::generic_category().message(errno);
  throw Error(fmt::format("{}: cannot {}: {}", path_.string(), action, cause));
}

uint64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) {
    fail("read");
  }
  return static_cast<uint64_t>(status.st_size);
}

void File::read_at(uint64_t offset, void* into, size_t count) const {
  for (size_t done = 0; done < count;) {
    const ssize_t got =
        ::pread(descriptor_, static_cast<char*>(into) + done, count - done,
                static_cast<off_t>(offset + done));
    if (got > 0) {
      done += static_cast<size_t>(got);
    } else if (got == 0) {
      throw Error(fmt::format("{}: is truncated: it has {} bytes, expected {}",
                              path_.string(), size(), offset + count));
    } else if (errno != EINTR) {
      fail("read");
    }
  }
}

size_t File::read_some(void* into, size_t count) {
  while (true) {
    const ssize_t got = ::read(descriptor_, into, count);
    if (got >= 0) {
      return static_cast<size_t>(got);
    }
    if (errno != EINTR) {
      fail("read");
    }
  }
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (errno != EINTR) {
      fail("write");
    }
  }
}

void File::write_at(uint64_t offset, std::string_view bytes) {
  if (::lseek(descriptor_, static_cast<off_t>(offset), SEEK_SET) < 0) {
    fail("write");
  }
  write(bytes);
}

void File::sync() {
  // EINVAL only means that this kind of file has nothing to sync.
  if (::fsync(descriptor_) != 0 && errno != EINVAL) {
    fail("write");
  }
}

bool File::try_lock() {
  // A file system without locks, as on some clusters, must not stop a run.
  return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

AtomicFile::AtomicFile(const fs::path& path)
    : path_(path),
      temporary_(temporary_beside(path)),
      file_(temporary_, File::Mode::kReplace) {}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  fs::remove(temporary_, ignored);
}

void AtomicFile::commit() {
  file_.sync();
  rename_durably(temporary_, path_);
}

void AtomicFile::remove_leftovers(const fs::path& folder) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().extension() == kTemporaryExtension) {
      fs::remove(entry.path(), ignored);
    }
  }
}

void write_file(const fs::path& path, std::string_view bytes) {
  AtomicFile output(path);
  output.file().write(bytes);
  output.commit();
}

void duplicate_file(const fs::path& file, const fs::path& link) {
  const auto temporary = temporary_beside(link);
  std::error_code no_links;
  fs::create_hard_link(file, temporary, no_links);
  if (!no_links) {
    rename_durably(temporary, link);
    return;
  }

  File input(file, File::Mode::kRead);
  AtomicFile output(link);
  std::string chunk(size_t{1} << 20, '\0');
  while (const size_t count = input.read_some(chunk.data(), chunk.size())) {
    output.file().write({chunk.data(), count});
  }
  output.commit();
}

void make_folders(const fs::path& path) {
  std::error_code error;
  if (!path.empty()) {
    fs::create_directories(path, error);
  }
  if (error) {
    throw Error(fmt::format("{}: cannot make this folder: {}", path.string(),
                            error.message()));
  }
}

std::string read_file(const fs::path& path, uint64_t most_bytes) {
  File file(path, File::Mode::kRead);
  const auto check_size = [&](uint64_t size) {
    if (size > most_bytes) {
      throw Error(fmt::format("{}: is larger than the limit of {} bytes",
                              path.string(), most_bytes));
    }
  };
  check_size(file.size());

  // Read to the end, not to size(), since a pipe has no size.
  std::string bytes;
  std::string chunk(size_t{1} << 16, '\0');
  while (const size_t count = file.read_some(chunk.data(), chunk.size())) {
    bytes.append(chunk, 0, count);
    check_size(bytes.size());
  }
  return bytes;
}

std::string read_text(const fs::path& path, uint64_t most_bytes) {
  std::string bytes = read_file(path, most_bytes);
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    return from_utf16(std::string_view(bytes).substr(2), bytes[0] == '\xFE');
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) {
    bytes.erase(0, 3);
  }
  return bytes;
}

}  // namespace levin::detail
