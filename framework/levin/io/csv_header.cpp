#include <algorithm>
#include <span>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/io/csv_header.h>
#include <levin/io/csv_numbers.h>

namespace levin::detail {
namespace {

using Row = std::vector<std::string_view>;

/// How many columns hold anything. Spreadsheets save empty ones at the right.
size_t used_width(const CsvCells& cells) {
  const size_t usual = cells.usual_width();
  size_t used = 0;
  for (const CsvRecord& row : cells.rows) {
    CsvCells::Cursor cursor(cells, row);
    for (size_t i = used; i < std::min(usual, row.width); ++i) {
      used = cursor[i].empty() ? used : i + 1;
    }
  }
  return used;
}

/// Returns the first column that would have no name if `row` were the header,
/// or its size if all are named. Column 0 may be an index, which needs no name.
size_t first_gap(const Row& row) {
  return std::find(row.begin() + 1, row.end(), "") - row.begin();
}

/// A title has a cell or two, and leaves most of its row empty.
bool is_too_full_for_a_title(const Row& row, size_t width) {
  const size_t filled = row.size() - std::ranges::count(row, "");
  return filled >= 2 && 2 * filled >= width;
}

/// Whether `row` has a number, or a marker such as NA, in every column where
/// the next row has a number.
bool looks_like_data(const Row& row, const std::optional<Row>& next) {
  for (size_t i = 0; i < row.size(); ++i) {
    const bool should_be_number =
        !next || (i < next->size() && is_number((*next)[i]));
    if (should_be_number && !is_number(row[i]) &&
        (row[i].empty() || !is_missing_number(row[i]))) {
      return false;
    }
  }
  return true;
}

bool is_boolean_row(const Row& row) {
  return std::ranges::all_of(row, [](std::string_view cell) {
    return parse_boolean(cell).has_value();
  });
}

}  // namespace

Names take_header(CsvCells& cells, const CsvOptions& options,
                  std::string_view file) {
  const auto fail = [&](const CsvRecord& row, std::string_view problem) {
    throw Error(fmt::format("{}: line {}: {}", file, row.line, problem));
  };
  std::vector<CsvRecord>& rows = cells.rows;
  const size_t width = used_width(cells);
  if (width == 0) {
    throw Error(fmt::format("{}: is empty, expected rows of cells", file));
  }

  Names columns;
  if (options.header == false) {
    for (size_t i = 0; i < width; ++i) {
      columns.push_back(std::to_string(i));
    }
    return columns;
  }

  const auto header = std::ranges::find_if(rows, [&](const CsvRecord& row) {
    return first_gap(cells.of(row, width)) == width;
  });
  if (header == rows.end()) {
    fail(rows.front(),
         fmt::format("expected a header that names {} columns", width));
  }
  const Row names = cells.of(*header, width);
  std::optional<Row> next;
  if (header + 1 != rows.end()) {
    next = cells.of(header[1], width);
  }

  // A header that contains numbers may really be the first complete row of
  // data.
  if (std::ranges::any_of(names, is_number)) {
    for (const CsvRecord& row : std::span(rows.begin(), header)) {
      if (is_too_full_for_a_title(cells.of(row, width), width)) {
        fail(row, fmt::format("column {} has no name. Name it, or set "
                              "the option \"header\" to false if there is none",
                              first_gap(cells.of(row, width)) + 1));
      }
    }
    if (!options.header && looks_like_data(names, next)) {
      const bool may_be_one_column =
          width == 2 && options.delimiter == ',' && header != rows.begin();
      fail(*header,
           fmt::format(
               "found numbers, expected a header that names {} columns. "
               "Set the option \"header\": false if the file has none, true "
               "if this is it{}",
               width,
               may_be_one_column ? ". For one column with decimal "
                                   "commas, set the delimiter to ';'"
                                 : ""));
    }
  }

  if (!options.header && next && is_boolean_row(names) &&
      is_boolean_row(*next)) {
    fail(*header,
         "found True or False in every cell, expected a header. Set "
         "the option \"header\": false if the file has none, true if this is "
         "it");
  }

  columns.assign(names.begin(), names.end());
  rows.erase(rows.begin(), header + 1);
  return columns;
}

}  // namespace levin::detail
