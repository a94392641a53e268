#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>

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

using Cursor = detail::CsvCells::Cursor;
using detail::CsvRecord;
using detail::parse_number;

struct Table::Data {
  std::string file;
  CsvOptions options;
  detail::CsvCells cells;
  std::vector<std::string> columns{};
  std::map<std::string, size_t> positions{};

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
    const std::string cell(Cursor(cells, row)[column]);
    fail(row, fmt::format(
                  "column \"{}\": found {}, expected {}", columns[column],
                  cell.empty() ? "an empty cell" : detail::quoted_list({cell}),
                  expected));
  }

  void check_widths();
  bool may_have_decimal_commas(const std::vector<size_t>& wanted) const;
  std::optional<char> guess_decimal(const std::vector<size_t>& wanted) const;

  /// How one call of numbers() or labels() parses its cells.
  struct CellFormat {
    std::optional<char> decimal;
    std::optional<double> missing;
    std::string_view if_missing;  // the error's text if `missing` is unset
  };
  double number(std::string_view cell, const CsvRecord& row, size_t column,
                const CellFormat& how) const;
  at::Tensor block(std::span<const CsvRecord> rows,
                   const std::vector<size_t>& wanted, at::ScalarType type,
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
    std::erase_if(cells.rows,
                  [&](const CsvRecord& row) { return cells.is_blank(row); });
  }
  for (CsvRecord& row : cells.rows) {
    Cursor cursor(cells, row);
    while (row.width > columns.size() && cursor[row.width - 1].empty()) {
      --row.width;
    }
    if (row.width != columns.size()) {
      fail(row, fmt::format("found {} cells, expected {}", row.width,
                            columns.size()));
    }
  }
}

/// Only a cell with a comma, or with points between its thousands, can need
/// one.
bool Table::Data::may_have_decimal_commas(
    const std::vector<size_t>& wanted) const {
  for (const CsvRecord& row : cells.rows) {
    Cursor cursor(cells, row);
    for (const size_t column : wanted) {
      int points = 0;
      for (const char letter : cursor[column]) {
        if (letter == ',' || (letter == '.' && ++points > 1)) {
          return true;
        }
      }
    }
  }
  return false;
}

/// Guesses the decimal mark from the cells that parse with only one of the two
/// marks. Only the wanted columns count, since others may hold dates like
/// 24.12.
std::optional<char> Table::Data::guess_decimal(
    const std::vector<size_t>& wanted) const {
  const bool is_open = may_have_decimal_commas(wanted);
  if (!is_open && options.delimiter != ';') {
    return '.';
  }

  int64_t points = 0;
  int64_t commas = 0;
  for (const CsvRecord& row : cells.rows) {
    Cursor cursor(cells, row);
    for (const size_t column : wanted) {
      const std::string_view cell = cursor[column];
      if (cell.find_first_of(".,") != std::string::npos) {
        const bool with_point = parse_number(cell, '.').has_value();
        const bool with_comma = parse_number(cell, ',').has_value();
        points += with_point && !with_comma ? 1 : 0;
        commas += with_comma && !with_point ? 1 : 0;
      }
    }
    if (points > 0 && !is_open) {
      break;
    }
  }
  if (points + commas == 0) {
    return std::nullopt;
  }
  return points >= commas ? '.' : ',';
}

double Table::Data::number(std::string_view cell, const CsvRecord& row,
                           size_t column, const CellFormat& how) const {
  const auto value = cell.empty()
                         ? std::nullopt
                         : parse_number(cell, how.decimal.value_or('.'));
  if (!value || std::isnan(*value)) {
    if (detail::is_missing_number(cell)) {
      if (!how.missing) {
        fail(row, column, how.if_missing);
      }
      return *how.missing;
    }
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
                       "the option \"decimal\"",
                       *value, *other));
    }
  }
  return *value;
}

at::Tensor Table::Data::block(std::span<const CsvRecord> rows,
                              const std::vector<size_t>& wanted,
                              at::ScalarType type,
                              const CellFormat& how) const {
  const auto exact =
      at::empty({std::ssize(rows), std::ssize(wanted)}, at::kDouble);
  auto* next = exact.data_ptr<double>();
  for (const CsvRecord& row : rows) {
    Cursor cursor(cells, row);
    for (const size_t column : wanted) {
      *next++ = number(cursor[column], row, column, how);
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

// It goes by blocks, so that only the result has the size of the whole.
at::Tensor Table::Data::matrix(const std::vector<size_t>& wanted,
                               at::ScalarType type, CellFormat how) const {
  if (!how.decimal) {
    how.decimal = guess_decimal(wanted);
  }
  constexpr int64_t kCellsInBlock = 16384;
  const int64_t count = std::ssize(cells.rows);
  const int64_t step = 1 + (kCellsInBlock / (std::ssize(wanted) + 1));

  auto result = at::empty({count, std::ssize(wanted)}, type);
  for (int64_t first = 0; first < count; first += step) {
    const int64_t length = std::min(step, count - first);
    result.narrow(0, first, length)
        .copy_(block(std::span(cells.rows).subspan(first, length), wanted, type,
                     how));
  }
  return result;
}

Table read_csv(const std::filesystem::path& path, const CsvOptions& options) {
  return detail::parse_csv(detail::read_text(path), path.string(), options);
}

Table detail::parse_csv(std::string text, const std::string& file,
                        CsvOptions options) {
  if (text.starts_with("sep=") && text.size() > 4) {  // Excel's hint
    options.delimiter = options.delimiter.value_or(text[4]);
    text.erase(0, 5);
  }
  const char delimiter =
      options.delimiter ? *options.delimiter : guess_delimiter(text);
  options.delimiter = delimiter;

  const auto data = std::make_shared<Table::Data>(
      Table::Data{.file = file,
                  .options = options,
                  .cells = CsvCells(std::move(text), delimiter, file)});
  data->columns = take_header(data->cells, options, file);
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
  return std::ssize(data_->cells.rows);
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
       .if_missing =
           "a number. Set the option \"missing\" to fill such cells"});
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
  std::set<std::string_view> found;
  for (const CsvRecord& row : data_->cells.rows) {
    found.insert(Cursor(data_->cells, row)[position]);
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
  std::map<std::string_view, int64_t> codes;
  for (const auto& name : labels.classes) {
    codes.emplace(name, std::ssize(codes));
  }

  auto* next = labels.codes.data_ptr<int64_t>();
  for (const CsvRecord& row : data_->cells.rows) {
    const auto code = codes.find(Cursor(data_->cells, row)[position]);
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
