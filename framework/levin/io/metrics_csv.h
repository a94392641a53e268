// The format of metrics.csv, which is Lightning's: sorted columns, empty cells
// for absent values, and CRLF.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <levin/core/api.h>
#include <levin/support/text.h>

namespace levin::detail {

/// The cells that are not empty, by column.
using CsvRow = std::map<std::string, std::string>;

std::string row_line(const Names& columns, const CsvRow& row);

/// The logged name that a cell of the header stands for.
LEVIN_API std::string column_name(std::string_view cell);

struct RewrittenLog {
  Names columns;
  int64_t rows = 0;
};

/// Writes the log at `path` again with `more` rows, in little memory. It drops
/// a last line that a killed writer left unfinished. A log that cannot be
/// continued, such as one with a note in it, is set aside with a warning.
///
/// With `rows_to_keep`, the later rows are dropped, except those of a test.
RewrittenLog rewrite_log(const std::filesystem::path& path,
                         std::optional<int64_t> rows_to_keep,
                         const std::vector<CsvRow>& more);

}  // namespace levin::detail
