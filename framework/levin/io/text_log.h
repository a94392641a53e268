// texts.jsonl, which has a line of JSON for each logged text. A spreadsheet
// would run a text that looks like a formula, so they are not kept as CSV.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <levin/core/stage.h>
#include <levin/support/file.h>

namespace levin::detail {

struct LoggedText {
  Stage stage;
  int64_t epoch;
  int64_t step;
  std::string_view name;
  std::string_view text;
};

class TextLog {
 public:
  void add(const fs::path& path, const LoggedText& text);

  /// Takes up a file that may be there already. It drops a last line that a
  /// killed writer left unfinished.
  void open(const fs::path& path);

  /// Returns how many lines are safely on the disk.
  int64_t sync();

  /// When the file is next opened, the texts after so many lines are dropped.
  /// Those of a test stay, and so do lines that Levin did not write.
  void go_back_to(int64_t lines);

 private:
  std::optional<File> file_;
  uint64_t bytes_ = 0;  // after the latest write
  int64_t lines_ = 0;
  std::optional<int64_t> lines_to_keep_;
};

}  // namespace levin::detail
