#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <system_error>

#include <boost/endian/conversion.hpp>
#include <boost/nowide/utf/convert.hpp>
#include <fcntl.h>
#include <fmt/format.h>
#include <glob.h>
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

std::string cause() {
  return std::generic_category().message(errno);
}

/// Unlike canonical(), it also follows a link to a file that is not there yet.
fs::path behind_links(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code absent;
  for (int i = 0; i < kMostLinks && fs::is_symlink(path, absent); ++i) {
    path = path.parent_path() / fs::read_symlink(path);
  }
  return path;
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
    throw WriteError(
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

File::File(const fs::path& path, Mode mode, const fs::path& name)
    : name_(name.empty() ? path : name) {
  reserve_standard_streams();
  descriptor_ = ::open(path.c_str(), open_flags(mode) | O_CLOEXEC, 0666);
  if (descriptor_ < 0) {
    mode == Mode::kRead ? fail_to_read() : fail_to_write();
  }
}

File::~File() {
  ::close(descriptor_);
}

void File::fail_to_read() const {
  throw Error(fmt::format("{}: cannot read: {}", name_.string(), cause()));
}

void File::fail_to_write() const {
  throw WriteError(
      fmt::format("{}: cannot write: {}", name_.string(), cause()));
}

bool File::is_at(const fs::path& path) const {
  struct stat own{};
  struct stat other{};
  return ::fstat(descriptor_, &own) == 0 && ::stat(path.c_str(), &other) == 0 &&
         own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

std::optional<fs::path> File::current_path() const {
  std::error_code ignored;
  const fs::path path =
      fs::read_symlink(fmt::format("/proc/self/fd/{}", descriptor_), ignored);
  return is_at(path) ? std::optional(path) : std::nullopt;
}

uint64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) {
    fail_to_read();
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
                              name_.string(), size(), offset + count));
    } else if (errno != EINTR) {
      fail_to_read();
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
      fail_to_read();
    }
  }
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (errno != EINTR) {
      fail_to_write();
    }
  }
}

void File::write_at(uint64_t offset, std::string_view bytes) {
  if (::lseek(descriptor_, static_cast<off_t>(offset), SEEK_SET) < 0) {
    fail_to_write();
  }
  write(bytes);
}

void File::sync() {
  // EINVAL only means that this kind of file has nothing to sync.
  if (::fsync(descriptor_) != 0 && errno != EINVAL) {
    fail_to_write();
  }
}

bool File::try_lock() {
  // A file system without locks, as on some clusters, must not stop a run.
  return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

AtomicFile::AtomicFile(const fs::path& path)
    : path_(is_stream(path) ? path : behind_links(path)),
      temporary_(is_stream(path) ? "" : temporary_beside(path_)),
      file_(temporary_.empty() ? path : temporary_,
            temporary_.empty() ? File::Mode::kAppend : File::Mode::kReplace,
            /*name=*/path) {}

// /dev/stdout and its kin may lead to a regular file that a shell has open.
bool AtomicFile::is_stream(const fs::path& path) {
  std::error_code absent;
  return fs::is_other(fs::status(path, absent)) ||
         path.parent_path() == "/dev" || path.parent_path() == "/dev/fd";
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  fs::remove(temporary_, ignored);
}

void AtomicFile::commit() {
  file_.sync();
  if (!temporary_.empty()) {
    rename_durably(temporary_, path_);
  }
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
    throw WriteError(fmt::format("{}: cannot make this folder: {}",
                                 path.string(), error.message()));
  }
}

std::vector<fs::path> paths_matching(const fs::path& pattern) {
  if (std::error_code ignored; fs::exists(pattern, ignored)) {
    return {pattern};
  }
  glob_t found{};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only GLOB_TILDE makes it unsafe
  ::glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found);
  std::vector<fs::path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);

  std::ranges::sort(paths, [](const fs::path& one, const fs::path& other) {
    return ::strverscmp(one.c_str(), other.c_str()) < 0;
  });
  return paths;
}

void flush_standard_output() {
  errno = 0;
  if (!std::cout.flush() || std::fflush(stdout) != 0) {
    throw WriteError(fmt::format("standard output: cannot write{}",
                                 errno == 0 ? "" : ": " + cause()));
  }
}

void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) {
      ::open("/dev/null", O_RDONLY);  // it gets the lowest free number
    }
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
  bytes.reserve(file.size() + 1);  // a parser may add a line end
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
