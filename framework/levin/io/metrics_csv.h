// The format of metrics.csv, which is Lightning's: sorted columns, empty cells
// for absent values, and CRLF.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <levin/core/api.h>

namespace levin::detail {

/// The cells that are not empty, by column.
using CsvRow = std::map<std::string, std::string>;

struct MetricsCsv {
  std::vector<std::string> columns;
  std::vector<CsvRow> rows;
};

/// A last line that a killed writer left unfinished is not read.
LEVIN_API MetricsCsv read_metrics_csv(const std::filesystem::path& path);

std::string header_line(const std::vector<std::string>& columns);
std::string row_line(const std::vector<std::string>& columns,
                     const CsvRow& row);

}  // namespace levin::detail
