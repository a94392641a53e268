#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace testing {

namespace fs = std::filesystem;

/// A new, empty folder, removed with all in it at the end of the scope.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& name) const { return path_ / name; }

  /// Writes a file in it, and returns the file's path.
  fs::path write(const fs::path& name, std::string_view bytes) const;

 private:
  fs::path path_;
};

std::string read(const fs::path& path);

}  // namespace testing
