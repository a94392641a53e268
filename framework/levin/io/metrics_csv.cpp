#include <algorithm>
#include <charconv>
#include <fstream>
#include <ranges>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/error.h>
#include <levin/io/csv_records.h>
#include <levin/io/metrics_csv.h>
#include <levin/support/file.h>

namespace levin::detail {
namespace {

/// A spreadsheet would run a cell that starts like a formula. An apostrophe in
/// front keeps it text.
std::string header_cell(const std::string& name) {
  std::string cell = name.find_first_of("=+-@'") == 0 ? "'" + name : name;
  if (cell.find_first_of(",\"") == std::string::npos) {
    return cell;
  }
  std::string quoted = "\"";
  for (const char letter : cell) {
    quoted.append(letter == '"' ? 2 : 1, letter);
  }
  return quoted + '"';
}

std::string header_line(const Names& columns) {
  Names cells;
  std::ranges::transform(columns, std::back_inserter(cells), header_cell);
  return fmt::format("{}\r\n", fmt::join(cells, ","));
}

bool is_logged_number(std::string_view cell) {
  double value = 0;
  const char* begin = std::to_address(cell.begin());
  const char* end = begin + cell.size();
  return std::from_chars(begin, end, value).ptr == end;
}

/// Goes through the rows of a log that are to be kept.
class OldLog {
 public:
  OldLog(const fs::path& path, std::optional<int64_t> rows_to_keep)
      : rows_to_keep_(rows_to_keep) {
    if (!fs::exists(path)) {
      return;
    }
    const File is_readable(path, File::Mode::kRead);
    file_.open(path, std::ios::binary);
    file_.exceptions(std::ios::badbit);
    if (next_line()) {
      read_header();
    }
  }

  /// Why the log cannot be continued, as far as it has been read.
  const std::string& problem() const { return problem_; }
  const Names& columns() const { return columns_; }
  const std::vector<std::string_view>& cells() const { return cells_; }

  bool next_row() {
    while (problem_.empty() && next_line()) {
      if (file_.eof()) {
        check_unfinished_line();
      } else if (line_.find_first_not_of(',') != std::string::npos &&
                 split_row() && (!is_past_kept_rows(rows_++) || is_of_test())) {
        return true;
      }
    }
    return false;
  }

 private:
  bool next_line() {
    if (!file_.is_open() || !std::getline(file_, line_)) {
      return false;
    }
    line_.resize(line_.size() - (line_.ends_with('\r') ? 1 : 0));
    ++line_number_;
    return true;
  }

  void read_header() {
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    line_.erase(0,
                line_.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
    if (std::ranges::count(line_, '"') % 2 == 0) {
      const CsvCells header(line_, ',', "the header of metrics.csv");
      for (const CsvRecord& row : header.rows) {
        std::ranges::transform(header.of(row), std::back_inserter(columns_),
                               column_name);
      }
    }
    const std::set names(columns_.begin(), columns_.end());
    if (!names.contains("step") || names.size() != columns_.size()) {
      problem_ = "its first line is not the header that Levin wrote";
    }
  }

  bool split_row() {
    cells_.clear();
    for (const auto cell : std::views::split(line_, ',')) {
      cells_.emplace_back(cell.begin(), cell.end());
    }
    if (cells_.size() != columns_.size() ||
        !std::ranges::all_of(cells_, is_logged_number)) {
      complain();
    }
    return problem_.empty();
  }

  /// A killed writer leaves the start of a row that no checkpoint has counted.
  void check_unfinished_line() {
    if (line_.find_first_not_of("0123456789.,+-einaf") != std::string::npos ||
        rows_ < rows_to_keep_.value_or(0)) {
      complain();
    }
  }

  void complain() {
    problem_ =
        fmt::format("line {} is not a row that Levin wrote", line_number_);
  }

  bool is_past_kept_rows(int64_t row) const {
    return rows_to_keep_ && row >= *rows_to_keep_;
  }

  bool is_of_test() const {
    for (size_t i = 0; i < cells_.size(); ++i) {
      if (!cells_[i].empty() && columns_[i].starts_with("test_")) {
        return true;
      }
    }
    return false;
  }

  std::optional<int64_t> rows_to_keep_;
  std::ifstream file_;
  std::string line_;
  int64_t line_number_ = 0;
  int64_t rows_ = 0;
  Names columns_;
  std::vector<std::string_view> cells_;
  std::string problem_;
};

void set_aside(const fs::path& path, std::string_view problem) {
  fs::path aside;
  for (int i = 1; aside.empty() || fs::exists(aside); ++i) {
    aside = path.parent_path() / fmt::format("metrics-{}.csv", i);
  }
  fs::rename(path, aside);
  warn(fmt::format("{}: cannot be continued, because {}. It is now {}",
                   path.string(), problem, aside.filename().string()));
}

/// The columns in which the kept rows have a value. This is also the pass that
/// finds out whether the log can be continued.
std::set<std::string> used_columns(const fs::path& path,
                                   std::optional<int64_t> rows_to_keep) {
  OldLog old(path, rows_to_keep);
  std::vector<bool> is_used(old.columns().size());
  while (old.next_row()) {
    for (size_t i = 0; i < is_used.size(); ++i) {
      is_used[i] = is_used[i] || !old.cells()[i].empty();
    }
  }
  if (!old.problem().empty()) {
    set_aside(path, old.problem());
    return {};
  }

  std::set<std::string> names;
  for (size_t i = 0; i < is_used.size(); ++i) {
    if (is_used[i]) {
      names.insert(old.columns()[i]);
    }
  }
  return names;
}

}  // namespace

RewrittenLog rewrite_log(const fs::path& path,
                         std::optional<int64_t> rows_to_keep,
                         const std::vector<CsvRow>& more) {
  std::set<std::string> names = used_columns(path, rows_to_keep);
  names.insert({"epoch", "step"});
  for (const CsvRow& row : more) {
    for (const auto& cell : row) {
      names.insert(cell.first);
    }
  }
  RewrittenLog log{.columns = Names(names.begin(), names.end())};

  OldLog old(path, rows_to_keep);
  std::map<std::string_view, size_t> old_places;
  for (const std::string& name : old.columns()) {
    old_places.emplace(name, old_places.size());
  }
  std::vector<std::optional<size_t>> sources;
  for (const std::string& name : log.columns) {
    const auto place = old_places.find(name);
    sources.push_back(place == old_places.end() ? std::nullopt
                                                : std::optional(place->second));
  }

  constexpr size_t kChunk = 1 << 20;
  AtomicFile output(path);
  std::string text = header_line(log.columns);
  for (; old.next_row(); ++log.rows) {
    for (const std::optional<size_t>& source : sources) {
      text += source ? old.cells()[*source] : "";
      text += ',';
    }
    text.replace(text.size() - 1, 1, "\r\n");
    if (text.size() >= kChunk) {
      output.file().write(text);
      text.clear();
    }
  }
  for (const CsvRow& row : more) {
    text += row_line(log.columns, row);
    ++log.rows;
  }
  output.file().write(text);
  output.commit();
  return log;
}

std::string column_name(std::string_view cell) {
  return std::string(cell.substr(cell.starts_with('\'') ? 1 : 0));
}

std::string row_line(const Names& columns, const CsvRow& row) {
  std::vector<std::string_view> cells;
  for (const auto& column : columns) {
    const auto cell = row.find(column);
    cells.push_back(cell == row.end() ? std::string_view() : cell->second);
  }
  return fmt::format("{}\r\n", fmt::join(cells, ","));
}

}  // namespace levin::detail
