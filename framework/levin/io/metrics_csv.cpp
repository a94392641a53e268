#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/error.h>
#include <levin/io/csv_records.h>
#include <levin/io/metrics_csv.h>
#include <levin/support/file.h>

namespace levin::detail {
namespace {

/// A spreadsheet would run a cell that starts like a formula. An apostrophe in
/// front keeps it text.
std::string header_cell(const std::string& name) {
  std::string cell = name.find_first_of("=+-@'") == 0 ? "'" + name : name;
  if (cell.find_first_of(",\"") == std::string::npos) {
    return cell;
  }
  std::string quoted = "\"";
  for (const char letter : cell) {
    quoted.append(letter == '"' ? 2 : 1, letter);
  }
  return quoted + '"';
}

}  // namespace

MetricsCsv read_metrics_csv(const std::filesystem::path& path) {
  std::string text = read_text(path);
  text.resize(text.rfind('\n') + 1);

  MetricsCsv log;
  for (const auto& [line, cells] : split_csv(text, ',', path.string())) {
    if (log.columns.empty()) {
      for (const auto& cell : cells) {
        log.columns.push_back(cell.substr(cell.starts_with('\'') ? 1 : 0));
      }
      continue;
    }
    if (cells.size() != log.columns.size()) {
      throw Error(fmt::format("{}: line {}: found {} cells, expected {}",
                              path.string(), line, cells.size(),
                              log.columns.size()));
    }
    CsvRow& row = log.rows.emplace_back();
    for (size_t i = 0; i < cells.size(); ++i) {
      if (!cells[i].empty()) {
        row[log.columns[i]] = cells[i];
      }
    }
  }
  return log;
}

std::string header_line(const std::vector<std::string>& columns) {
  std::vector<std::string> cells;
  std::ranges::transform(columns, std::back_inserter(cells), header_cell);
  return fmt::format("{}\r\n", fmt::join(cells, ","));
}

std::string row_line(const std::vector<std::string>& columns,
                     const CsvRow& row) {
  std::vector<std::string_view> cells;
  for (const auto& column : columns) {
    const auto cell = row.find(column);
    cells.push_back(cell == row.end() ? std::string_view() : cell->second);
  }
  return fmt::format("{}\r\n", fmt::join(cells, ","));
}

}  // namespace levin::detail
