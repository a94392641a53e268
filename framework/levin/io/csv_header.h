// Tells a CSV file's header from a title above it, and from its data.
#pragma once

#include <vector>

#include <levin/data/csv.h>
#include <levin/io/csv_records.h>
#include <levin/support/text.h>

namespace levin::detail {

/// The columns' names. Only the data stays in `rows`. `file` is for messages.
Names take_header(std::vector<CsvRecord>& rows, const CsvOptions& options,
                  std::string_view file);

}  // namespace levin::detail
