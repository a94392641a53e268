#include <algorithm>
#include <array>
#include <fstream>

#include <nlohmann/json.hpp>

#include <levin/io/json.h>
#include <levin/io/text_log.h>

namespace levin::detail {
namespace {

constexpr std::string_view kTextLineStart = R"({"stage": ")";
constexpr std::string_view kTestLineStart = R"({"stage": "test")";

std::string text_line(const LoggedText& text) {
  constexpr std::array kStages = {"fit", "validate", "test", "predict"};
  return one_line_json({{"stage", kStages.at(static_cast<size_t>(text.stage))},
                        {"epoch", text.epoch},
                        {"step", text.step},
                        {"name", text.name},
                        {"text", text.text}}) +
         "\n";
}

bool is_unfinished_text(const std::string& line) {
  return (line.starts_with(kTextLineStart) ||
          kTextLineStart.starts_with(line)) &&
         !Json::accept(line);
}

/// Writes the file again, and returns how many lines it has now.
int64_t rewrite_texts(const fs::path& path, int64_t lines_to_keep) {
  const File is_readable(path, File::Mode::kRead);
  std::ifstream input(path, std::ios::binary);
  input.exceptions(std::ios::badbit);

  AtomicFile output(path);
  int64_t lines = 0;
  for (std::string line; std::getline(input, line);) {
    const bool is_cut = lines >= lines_to_keep &&
                        line.starts_with(kTextLineStart) &&
                        !line.starts_with(kTestLineStart);
    if (!is_cut && !(input.eof() && is_unfinished_text(line))) {
      output.file().write(line + "\n");
      ++lines;
    }
  }
  output.commit();
  return lines;
}

}  // namespace

void TextLog::add(const fs::path& path, const LoggedText& text) {
  // The folder may have been moved, or the file deleted, replaced or edited.
  if (!file_ || !file_->is_at(path) || file_->size() != bytes_) {
    open(path);
  }
  file_->write(text_line(text));
  bytes_ = file_->size();
  ++lines_;
}

void TextLog::open(const fs::path& path) {
  file_.reset();
  lines_ = fs::is_regular_file(path)
               ? rewrite_texts(path, lines_to_keep_.value_or(INT64_MAX))
               : 0;
  lines_to_keep_.reset();
  bytes_ = file_.emplace(path, File::Mode::kAppend).size();
}

int64_t TextLog::sync() {
  if (file_) {
    file_->sync();
  }
  return lines_;
}

void TextLog::go_back_to(int64_t lines) {
  file_.reset();
  lines_to_keep_ = lines;
  lines_ = std::min(lines_, lines);
}

}  // namespace levin::detail
