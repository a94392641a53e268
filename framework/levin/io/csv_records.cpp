#include <algorithm>
#include <map>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/io/csv_records.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

/// Spreadsheets also pad with no-break spaces.
std::string_view without_padding(std::string_view cell) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  while (true) {
    cell = trimmed(cell);
    if (cell.starts_with(kNoBreakSpace)) {
      cell.remove_prefix(kNoBreakSpace.size());
    } else if (cell.ends_with(kNoBreakSpace)) {
      cell.remove_suffix(kNoBreakSpace.size());
    } else {
      return cell;
    }
  }
}

class CsvScanner {
 public:
  CsvScanner(std::string_view text, char delimiter, std::string_view file)
      : rest_(text), delimiter_(delimiter), file_(file) {}

  bool at_end() const { return rest_.empty(); }
  bool at_quote() const { return rest_.starts_with('"'); }

  int64_t line() const { return line_; }

  /// The result is valid until the next call.
  std::string_view cell() {
    while (delimiter_ != ' ' && take(' ')) {
    }
    if (take('"')) {
      quoted_ = quoted_text();
      quoted_ += plain_text();
      return without_padding(quoted_);
    }
    const std::string_view text = plain_text();
    const bool is_bare = text.empty() || (is_visible_ascii(text.front()) &&
                                          is_visible_ascii(text.back()));
    return is_bare ? text : without_padding(text);
  }

  /// Moves past the end of a cell, and says whether the row has another.
  bool has_next_cell() {
    if (take(delimiter_)) {
      return true;
    }
    take('\r');
    take('\n');
    ++line_;
    return false;
  }

 private:
  static bool is_visible_ascii(char letter) {
    return letter > ' ' && letter <= '~';
  }

  bool take(char letter) {
    const bool is_next = rest_.starts_with(letter);
    rest_.remove_prefix(is_next ? 1 : 0);
    return is_next;
  }

  std::string_view plain_text() {
    size_t length = 0;
    while (length < rest_.size() && rest_[length] != delimiter_ &&
           rest_[length] != '\n' && rest_[length] != '\r') {
      ++length;
    }
    const std::string_view text(rest_.begin(), rest_.begin() + length);
    rest_.remove_prefix(length);
    return text;
  }

  std::string quoted_text() {
    std::string text;
    while (true) {
      const size_t quote = rest_.find('"');
      if (quote == std::string::npos) {
        throw Error(fmt::format(
            "{}: line {}: a quote opens here and never closes", file_, line_));
      }
      text += rest_.substr(0, quote);
      rest_.remove_prefix(quote + 1);
      if (!take('"')) {
        line_ += std::ranges::count(text, '\n');
        return text;
      }
      text += '"';
    }
  }

  std::string_view rest_;
  char delimiter_;
  std::string_view file_;
  int64_t line_ = 1;
  std::string quoted_;
};

}  // namespace

CsvCells::CsvCells(std::string text, char delimiter, std::string_view file)
    : text_(std::move(text)) {
  // A cell's NUL takes the place of its delimiter or its line end.
  constexpr char kSubstitute = '\x1a';
  std::ranges::replace(text_, '\0', kSubstitute);
  text_ += '\n';
  scan(text_, delimiter, file, SIZE_MAX);
}

CsvCells CsvCells::sample(std::string_view text, char delimiter, size_t rows) {
  CsvCells cells;
  cells.scan(text, delimiter, "", rows);
  return cells;
}

void CsvCells::scan(std::string_view source, char delimiter,
                    std::string_view file, size_t most_rows) {
  CsvScanner scanner(source, delimiter, file);
  size_t end = 0;
  while (!scanner.at_end() && rows.size() < most_rows) {
    const bool is_quoted = scanner.at_quote();
    const size_t begin = end;
    CsvRecord row{
        .line = scanner.line(), .width = 0, .first_mark = marks_.size()};

    for (bool has_more = true; has_more; ++row.width) {
      if (row.width % kCellsPerMark == 0) {
        marks_.push_back(end);
      }
      const std::string_view cell = scanner.cell();
      has_more = scanner.has_next_cell();
      if (end + cell.size() >= text_.size()) {
        text_.resize(2 * (end + cell.size() + 1));  // only in a sample
      }
      for (const char letter : cell) {
        text_[end++] = letter;
      }
      text_[end++] = '\0';
    }

    if (end - begin > row.width || (is_quoted && row.width == 1)) {
      rows.push_back(row);
    }
  }
}

std::vector<std::string_view> CsvCells::of(const CsvRecord& row,
                                           size_t most) const {
  std::vector<std::string_view> cells(std::min(row.width, most));
  Cursor cursor(*this, row);
  for (size_t i = 0; i < cells.size(); ++i) {
    cells[i] = cursor[i];
  }
  return cells;
}

bool CsvCells::is_blank(const CsvRecord& row) const {
  return row.width == 1 && Cursor(*this, row)[0].empty();
}

size_t CsvCells::usual_width() const {
  std::map<size_t, size_t> counts;
  for (const CsvRecord& row : rows) {
    ++counts[row.width];
  }

  std::pair<size_t, size_t> best{0, 0};
  for (const auto& [width, count] : counts) {
    best = std::max(best, {count, width});
  }
  return best.second;
}

char guess_delimiter(std::string_view text) {
  constexpr size_t kSampleRows = 64;
  char best = ',';
  int64_t best_count = 0;

  // The comma is tried last so that it loses ties, since it may be the decimal
  // mark.
  for (const char delimiter : {'\t', ';', '|', ','}) {
    try {
      const auto cells = CsvCells::sample(text, delimiter, kSampleRows);
      const size_t width = cells.usual_width();
      const int64_t count =
          std::ranges::count(cells.rows, width, &CsvRecord::width);
      if (width > 1 && count > best_count) {
        best = delimiter;
        best_count = count;
      }
    } catch (const Error&) {
      continue;  // the quotes make no sense with this delimiter
    }
  }
  return best;
}

}  // namespace levin::detail
