#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/data/csv.h>
#include <levin/io/csv_header.h>
#include <levin/io/csv_numbers.h>
#include <levin/io/csv_records.h>
#include <levin/support/file.h>
#include <levin/support/text.h>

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

  void check_widths();
  std::optional<char> guess_decimal(const std::vector<size_t>& wanted) const;

  /// How one call of numbers() or labels() parses its cells.
  struct CellFormat {
    std::optional<char> decimal;
    std::optional<double> missing;
    std::string_view if_missing;  // the error's text if `missing` is unset
  };
  double number(const CsvRecord& row, size_t column,
                const CellFormat& how) const;
  at::Tensor matrix(const std::vector<size_t>& wanted, at::ScalarType type,
                    CellFormat how) const;
};

namespace {

/// Labels such as "cat" and "Cat." are most often two spellings of one class.
/// But "a" and "A" may well be two classes, so this only warns.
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

void Table::Data::check_widths() {
  if (columns.size() > 1) {
    std::erase_if(rows, detail::is_blank);
  }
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

/// Guesses the decimal mark from the cells that parse with only one of the two
/// marks. Only the wanted columns count, since others may hold dates like
/// 24.12.
std::optional<char> Table::Data::guess_decimal(
    const std::vector<size_t>& wanted) const {
  int64_t points = 0;
  int64_t commas = 0;
  for (const auto& row : rows) {
    for (const size_t column : wanted) {
      const auto& cell = row.cells[column];
      if (cell.find_first_of(".,") != std::string::npos) {
        const bool with_point = parse_number(cell, '.').has_value();
        const bool with_comma = parse_number(cell, ',').has_value();
        points += with_point && !with_comma ? 1 : 0;
        commas += with_comma && !with_point ? 1 : 0;
      }
    }
  }
  if (points + commas == 0) {
    return std::nullopt;
  }
  return points >= commas ? '.' : ',';
}

double Table::Data::number(const CsvRecord& row, size_t column,
                           const CellFormat& how) const {
  const auto& cell = row.cells[column];
  if (detail::is_missing_number(cell)) {
    if (!how.missing) {
      fail(row, column, how.if_missing);
    }
    return *how.missing;
  }

  const auto value = parse_number(cell, how.decimal.value_or('.'));
  if (!value || std::isnan(*value)) {
    if (const auto truth = detail::parse_boolean(cell)) {
      return *truth ? 1 : 0;
    }
    fail(row, column,
         how.decimal == ',' ? "a number with a decimal comma, like the others"
                            : "a number");
  }
  if (!how.decimal) {
    // A cell such as 1.234 parses with either decimal mark. It is accepted only
    // if it has no comma and the delimiter is not a semicolon.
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

at::Tensor Table::Data::matrix(const std::vector<size_t>& wanted,
                               at::ScalarType type, CellFormat how) const {
  if (!how.decimal) {
    how.decimal = guess_decimal(wanted);
  }
  const auto exact =
      at::empty({std::ssize(rows), std::ssize(wanted)}, at::kDouble);
  auto* next = exact.data_ptr<double>();
  for (const auto& row : rows) {
    for (const size_t column : wanted) {
      *next++ = number(row, column, how);
    }
  }

  // A whole number above this limit may have been rounded when it was parsed as
  // a double.
  constexpr double kLargestExact = 9e15;
  auto result = exact.to(type);
  const bool is_whole = at::isIntegralType(type, /*includeBool=*/true);
  const auto is_lost =
      is_whole ? result.ne(exact).logical_or(exact.abs().gt(kLargestExact))
               : result.isfinite().ne(exact.isfinite());
  if (const auto lost = is_lost.nonzero(); lost.size(0) > 0) {
    fail(rows[lost[0][0].item<int64_t>()], wanted[lost[0][1].item<int64_t>()],
         fmt::format("a {}number that the type {} can hold",
                     is_whole ? "whole " : "", detail::type_name(type)));
  }
  return result;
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
  data->columns = detail::take_header(data->rows, data->options, data->file);
  for (const auto& column : data->columns) {
    if (!data->positions.emplace(column, data->positions.size()).second) {
      throw Error(fmt::format("{}: the header names two columns \"{}\"",
                              data->file, detail::abridged(column)));
    }
  }
  data->check_widths();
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
  return data_->matrix(
      positions, type,
      {.decimal = data_->options.decimal,
       .missing = data_->options.missing,
       .if_missing = "a number. Set CsvOptions::missing to fill such cells"});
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
  // If any cell is a number, the whole column is read as numbers, so that a
  // stray word in it is an error.
  if (classes.empty() && std::ranges::any_of(found, detail::is_number)) {
    const auto codes = data_->matrix({position}, at::kLong,
                                     {.decimal = data_->options.decimal,
                                      .missing = std::nullopt,
                                      .if_missing = "a label"});
    return {.codes = codes.squeeze(1), .classes = {}};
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
