#include <algorithm>
#include <array>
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

  CsvRecord record() {
    CsvRecord record{.line = line_, .cells = {}};
    do {
      record.cells.push_back(cell());
    } while (take(delimiter_));

    take('\r');
    take('\n');
    ++line_;
    return record;
  }

 private:
  bool take(char letter) {
    const bool is_next = rest_.starts_with(letter);
    rest_.remove_prefix(is_next ? 1 : 0);
    return is_next;
  }

  std::string cell() {
    while (delimiter_ != ' ' && take(' ')) {
    }
    std::string text = take('"') ? quoted_text() : "";

    const std::array<char, 3> ends = {delimiter_, '\r', '\n'};
    const auto plain =
        rest_.substr(0, rest_.find_first_of(ends.data(), 0, ends.size()));
    rest_.remove_prefix(plain.size());
    text += plain;
    return std::string(without_padding(text));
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
};

}  // namespace

bool is_blank(const CsvRecord& record) {
  return std::ranges::all_of(record.cells, &std::string::empty);
}

std::vector<CsvRecord> split_csv(std::string_view text, char delimiter,
                                 std::string_view file, size_t most_records) {
  std::vector<CsvRecord> records;
  CsvScanner scanner(text, delimiter, file);
  while (!scanner.at_end() && records.size() < most_records) {
    const bool is_quoted = scanner.at_quote();
    auto record = scanner.record();
    if (!is_blank(record) || (is_quoted && record.cells.size() == 1)) {
      records.push_back(std::move(record));
    }
  }
  return records;
}

size_t usual_width(const std::vector<CsvRecord>& records) {
  std::map<size_t, size_t> counts;
  for (const auto& record : records) {
    ++counts[record.cells.size()];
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
      const auto records = split_csv(text, delimiter, "", kSampleRows);
      const size_t width = usual_width(records);
      const int64_t count = std::ranges::count_if(
          records,
          [&](const auto& record) { return record.cells.size() == width; });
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
