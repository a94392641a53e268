// Tells a CSV file's header from a title above it, and from its data.
#pragma once

#include <levin/data/csv.h>
#include <levin/io/csv_records.h>
#include <levin/support/text.h>

namespace levin::detail {

/// Returns the column names, and removes the header and any title above it from
/// the rows. `file` is used in error messages.
Names take_header(CsvCells& cells, const CsvOptions& options,
                  std::string_view file);

}  // namespace levin::detail
