#include <algorithm>
#include <span>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/io/csv_header.h>
#include <levin/io/csv_numbers.h>

namespace levin::detail {
namespace {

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

std::span<const std::string> first_cells(const CsvRecord& row, size_t width) {
  return std::span(row.cells).first(std::min(width, row.cells.size()));
}

/// Returns the first column that would have no name if `row` were the header,
/// or `width` if all are named. Column 0 may be an index, which needs no name.
size_t first_gap(const CsvRecord& row, size_t width) {
  const auto cells = first_cells(row, width);
  return std::find(cells.begin() + 1, cells.end(), "") - cells.begin();
}

/// A title has a cell or two, and leaves most of its row empty.
bool is_too_full_for_a_title(const CsvRecord& row, size_t width) {
  const auto cells = first_cells(row, width);
  const size_t filled = cells.size() - std::ranges::count(cells, "");
  return filled >= 2 && 2 * filled >= width;
}

/// Whether `cells` has a number, or a marker such as NA, in every column where
/// the next row has a number.
bool looks_like_data(std::span<const std::string> cells,
                     const CsvRecord* next) {
  for (size_t i = 0; i < cells.size(); ++i) {
    const bool should_be_number =
        next == nullptr ||
        (i < next->cells.size() && is_number(next->cells[i]));
    if (should_be_number && !is_number(cells[i]) &&
        (cells[i].empty() || !is_missing_number(cells[i]))) {
      return false;
    }
  }
  return true;
}

bool is_boolean_row(std::span<const std::string> cells) {
  return std::ranges::all_of(cells, [](const std::string& cell) {
    return parse_boolean(cell).has_value();
  });
}

}  // namespace

Names take_header(std::vector<CsvRecord>& rows, const CsvOptions& options,
                  std::string_view file) {
  const auto fail = [&](const CsvRecord& row, std::string_view problem) {
    throw Error(fmt::format("{}: line {}: {}", file, row.line, problem));
  };
  const size_t width = used_width(rows);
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
    return first_gap(row, width) == width;
  });
  if (header == rows.end()) {
    fail(rows.front(),
         fmt::format("expected a header that names {} columns", width));
  }
  const auto names = first_cells(*header, width);

  // A header that contains numbers may really be the first complete row of
  // data.
  if (std::ranges::any_of(names, is_number)) {
    for (const CsvRecord& row : std::span(rows.begin(), header)) {
      if (is_too_full_for_a_title(row, width)) {
        fail(row, fmt::format("column {} has no name. Name it, or set "
                              "CsvOptions::header to false if there is none",
                              first_gap(row, width) + 1));
      }
    }
    const CsvRecord* next = header + 1 == rows.end() ? nullptr : &header[1];
    if (!options.header && looks_like_data(names, next)) {
      const bool may_be_one_column =
          width == 2 && options.delimiter == ',' && header != rows.begin();
      fail(*header,
           fmt::format(
               "found numbers, expected a header that names {} columns. "
               "Set CsvOptions::header: false if the file has none, true "
               "if this is it{}",
               width,
               may_be_one_column ? ". For one column with decimal "
                                   "commas, set the delimiter to ';'"
                                 : ""));
    }
  }

  if (!options.header && header + 1 != rows.end() && is_boolean_row(names) &&
      is_boolean_row(first_cells(header[1], width))) {
    fail(*header,
         "found True or False in every cell, expected a header. Set "
         "CsvOptions::header: false if the file has none, true if this is it");
  }

  columns.assign(names.begin(), names.end());
  rows.erase(rows.begin(), header + 1);
  return columns;
}

}  // namespace levin::detail
