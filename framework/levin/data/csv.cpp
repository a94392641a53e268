#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/file.h>
#include <levin/core/text.h>
#include <levin/data/csv.h>
#include <levin/data/csv_numbers.h>
#include <levin/data/csv_records.h>

namespace levin {

using detail::CsvRecord;
using detail::parse_number;

struct Table::Data {
  std::string file;
  CsvOptions options;
  std::vector<std::string> columns;
  std::map<std::string, size_t> positions;
  std::vector<CsvRecord> rows;

  size_t position(const std::string& column) const {
    const auto found = positions.find(column);
    if (found == positions.end()) {
      throw Error(fmt::format("{}: has {}", file,
                              detail::no_such("column", column, columns)));
    }
    return found->second;
  }

  [[noreturn]] void fail(const CsvRecord& row, std::string_view problem) const {
    throw Error(fmt::format("{}: line {}: {}", file, row.line, problem));
  }

  [[noreturn]] void fail(const CsvRecord& row, size_t column,
                         std::string_view expected) const {
    const auto& cell = row.cells[column];
    fail(row, fmt::format(
                  "column \"{}\": found {}, expected {}", columns[column],
                  cell.empty() ? "an empty cell" : detail::quoted_list({cell}),
                  expected));
  }

  double number(const CsvRecord& row, size_t column) const {
    const auto& cell = row.cells[column];
    if (detail::is_missing_value(cell)) {
      if (!options.missing) {
        fail(row, column,
             "a number. Set CsvOptions::missing to fill such cells");
      }
      return *options.missing;
    }

    const auto value = parse_number(cell, options.decimal.value_or('.'));
    if (!value) {
      fail(row, column,
           options.decimal == ','
               ? "a number with a decimal comma, like the others"
               : "a number");
    }
    if (!options.decimal) {
      // Only a comma-separated file makes a lone point beyond doubt.
      const auto other = parse_number(cell, ',');
      const bool is_plain =
          options.delimiter != ';' && cell.find(',') == std::string::npos;
      if (other && other != value && !is_plain) {
        fail(row, column,
             fmt::format("a number that has one reading: this is {} or {}. Set "
                         "CsvOptions::decimal",
                         *value, *other));
      }
    }
    return *value;
  }

  void take_header();
  void check_widths();
  void guess_decimal();
};

namespace {

bool is_number_cell(const std::string& cell) {
  return parse_number(cell, '.') || parse_number(cell, ',');
}

/// How many columns hold anything. Spreadsheets save empty ones at the right.
size_t used_width(const std::vector<CsvRecord>& rows) {
  const size_t usual = detail::usual_width(rows);
  size_t used = 0;
  for (const auto& row : rows) {
    for (size_t i = used; i < std::min(usual, row.cells.size()); ++i) {
      used = row.cells[i].empty() ? used : i + 1;
    }
  }
  return used;
}

/// "cat" and "Cat." are most often one class, typed twice. But "a" and "A" may
/// well be two, so this is no error.
void warn_of_lookalikes(const std::string& file, const std::string& column,
                        const detail::Names& classes) {
  std::map<std::string, std::string> by_letters;
  for (const auto& name : classes) {
    std::string letters = detail::lowercase(name);
    std::erase_if(letters, [](unsigned char letter) {
      return letter <= ' ' || letter == '.' || letter == '_';
    });
    if (const auto [other, is_new] = by_letters.emplace(letters, name);
        !is_new) {
      detail::warn(fmt::format(
          "{}: column \"{}\": the labels {} look alike, but are counted as two "
          "classes. If that is meant, pass the classes to labels()",
          file, column, detail::quoted_list({other->second, name})));
      return;
    }
  }
}

}  // namespace

void Table::Data::take_header() {
  const size_t width = used_width(rows);
  if (!options.header) {
    for (size_t i = 0; i < width; ++i) {
      columns.push_back(std::to_string(i));
    }
    return;
  }

  // A title does not fill its row. A header does, but for an index column's.
  const auto header = std::ranges::find_if(rows, [&](const CsvRecord& row) {
    return row.cells.size() >= width &&
           std::none_of(row.cells.begin() + 1,
                        row.cells.begin() + static_cast<int64_t>(width),
                        [](const auto& cell) { return cell.empty(); });
  });
  if (header == rows.end()) {
    fail(rows.front(),
         fmt::format("expected a header that names {} columns", width));
  }
  columns.assign(header->cells.begin(),
                 header->cells.begin() + static_cast<int64_t>(width));
  if (std::ranges::all_of(columns, is_number_cell)) {
    fail(*header,
         fmt::format("found numbers, expected a header that names {} columns. "
                     "If the file has none, set CsvOptions::header to false",
                     width));
  }
  rows.erase(rows.begin(), header + 1);
}

void Table::Data::check_widths() {
  for (auto& row : rows) {
    while (row.cells.size() > columns.size() && row.cells.back().empty()) {
      row.cells.pop_back();
    }
    if (row.cells.size() != columns.size()) {
      fail(row, fmt::format("found {} cells, expected {}", row.cells.size(),
                            columns.size()));
    }
  }
}

/// Goes by the cells that read as a number with only one of the two marks.
void Table::Data::guess_decimal() {
  int64_t points = 0;
  int64_t commas = 0;
  for (const auto& row : rows) {
    for (const auto& cell : row.cells) {
      if (cell.find_first_of(".,") != std::string::npos) {
        const bool with_point = parse_number(cell, '.').has_value();
        const bool with_comma = parse_number(cell, ',').has_value();
        points += with_point && !with_comma ? 1 : 0;
        commas += with_comma && !with_point ? 1 : 0;
      }
    }
  }
  if (points + commas > 0) {
    options.decimal = points >= commas ? '.' : ',';
  }
}

Table read_csv(const std::filesystem::path& path, const CsvOptions& options) {
  auto data = std::make_shared<Table::Data>();
  data->file = path.string();
  data->options = options;

  std::string text = detail::read_text(path);
  auto delimiter = options.delimiter;
  if (text.starts_with("sep=") && text.size() > 4) {  // Excel's hint
    delimiter = delimiter.value_or(text[4]);
    text.erase(0, 5);
  }
  data->options.delimiter =
      delimiter ? *delimiter : detail::guess_delimiter(text);
  data->rows = detail::split_csv(text, data->options.delimiter.value_or(','),
                                 data->file);
  if (data->rows.empty()) {
    throw Error(data->file + ": is empty, expected rows of cells");
  }

  data->take_header();
  for (const auto& column : data->columns) {
    if (!data->positions.emplace(column, data->positions.size()).second) {
      throw Error(fmt::format("{}: the header names two columns \"{}\"",
                              data->file, detail::abridged(column)));
    }
  }
  data->check_widths();
  if (!options.decimal) {
    data->guess_decimal();
  }
  return Table(data);
}

Table::Table(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

int64_t Table::rows() const {
  return std::ssize(data_->rows);
}

const std::vector<std::string>& Table::columns() const {
  return data_->columns;
}

at::Tensor Table::numbers(const std::vector<std::string>& columns,
                          at::ScalarType type) const {
  std::vector<size_t> positions;
  positions.reserve(columns.size());
  for (const auto& column : columns) {
    positions.push_back(data_->position(column));
  }

  const auto matrix = at::empty({rows(), std::ssize(columns)}, at::kDouble);
  auto* next = matrix.data_ptr<double>();
  for (const auto& row : data_->rows) {
    for (const size_t column : positions) {
      const double value = data_->number(row, column);
      if (!at::isFloatingType(type) &&
          (std::trunc(value) != value || std::abs(value) > 9e15)) {
        data_->fail(row, column, "a whole number");
      }
      *next++ = value;
    }
  }
  return matrix.to(type);
}

at::Tensor Table::numbers_except(const std::vector<std::string>& columns,
                                 at::ScalarType type) const {
  std::set<size_t> left_out;
  for (const auto& column : columns) {
    left_out.insert(data_->position(column));
  }

  // A column without a name is the row index that pandas and R write.
  std::vector<std::string> kept;
  for (size_t i = 0; i < data_->columns.size(); ++i) {
    if (!left_out.contains(i) && !data_->columns[i].empty()) {
      kept.push_back(data_->columns[i]);
    }
  }
  return numbers(kept, type);
}

Labels Table::labels(const std::string& column,
                     const std::vector<std::string>& classes) const {
  const size_t position = data_->position(column);
  std::set<std::string> found;
  for (const auto& row : data_->rows) {
    found.insert(row.cells[position]);
  }
  // One number makes it a column of numbers, so a stray word is an error.
  if (classes.empty() && std::ranges::any_of(found, is_number_cell)) {
    return {.codes = numbers({column}, at::kLong).squeeze(1), .classes = {}};
  }

  Labels labels{.codes = at::empty({rows()}, at::kLong), .classes = classes};
  if (classes.empty()) {
    std::erase_if(found, detail::is_missing_value);
    labels.classes.assign(found.begin(), found.end());
    warn_of_lookalikes(data_->file, column, labels.classes);
  }
  std::map<std::string, int64_t> codes;
  for (const auto& name : labels.classes) {
    codes.emplace(name, std::ssize(codes));
  }

  auto* next = labels.codes.data_ptr<int64_t>();
  for (const auto& row : data_->rows) {
    const auto code = codes.find(row.cells[position]);
    if (code == codes.end()) {
      data_->fail(row, position,
                  classes.empty() ? "a label"
                                  : "one of " + detail::quoted_list(classes));
    }
    *next++ = code->second;
  }
  return labels;
}

}  // namespace levin
