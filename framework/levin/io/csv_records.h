// Splits CSV text into rows of cells.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include <levin/core/api.h>

namespace levin::detail {

struct CsvRecord {
  int64_t line;
  std::vector<std::string> cells;  // unquoted and trimmed
};

bool is_blank(const CsvRecord& record);

/// Skips blank rows, except for a lone `""`, which is how a one-column table
/// writes an empty cell. `file` is used in error messages.
LEVIN_API std::vector<CsvRecord> split_csv(
    std::string_view text, char delimiter, std::string_view file,
    size_t most_records = std::numeric_limits<size_t>::max());

/// The delimiter that splits the first rows most evenly.
char guess_delimiter(std::string_view text);

/// The most common number of cells in a row. A tie goes to the larger number.
size_t usual_width(const std::vector<CsvRecord>& records);

}  // namespace levin::detail
