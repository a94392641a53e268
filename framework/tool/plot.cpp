// levin plot draws a panel for each logged quantity, with its training,
// validation and test curves together.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>

#include <fmt/format.h>

#include <levin/data/csv.h>
#include <levin/io/line_chart.h>
#include <levin/io/metrics_csv.h>
#include <levin/support/file.h>

#include "commands.h"

namespace levin::tool {
namespace {

/// train_loss_step, train_loss and val_loss all belong to "loss".
std::string quantity_of(std::string_view name) {
  for (const std::string_view prefix : {"train_", "val_", "test_"}) {
    name.remove_prefix(name.starts_with(prefix) ? prefix.size() : 0);
  }
  name = name.substr(0, name.find("/dataloader_idx_"));
  for (const std::string_view suffix : {"_step", "_epoch"}) {
    name.remove_suffix(name.ends_with(suffix) ? suffix.size() : 0);
  }
  return std::string(name);
}

Table read_log(const std::filesystem::path& file) {
  // Levin ends every line with CRLF, so a last one without it is unfinished.
  std::string text = detail::read_text(file);
  if (text.find("\r\n") != std::string::npos) {
    text.resize(text.rfind('\n') + 1);
  }
  return detail::parse_csv(std::move(text), file.string(),
                           {.header = true, .missing = NAN});
}

using Panels = std::map<std::string, detail::ChartPanel>;

/// Adds a run's curves, with `prefix` before the name of each.
void add_curves(const std::filesystem::path& run_folder,
                const std::string& prefix, Panels& panels) {
  const auto file = run_folder / "metrics.csv";
  if (!std::filesystem::exists(file)) {
    throw Error(
        fmt::format("{}: has no metrics.csv. Expected a run's folder, such as "
                    "runs/version_0",
                    run_folder.string()));
  }

  const Table log = read_log(file);
  std::vector<std::string> names = {"step"};
  std::ranges::copy_if(
      log.columns(), std::back_inserter(names), [](const std::string& name) {
        return !name.empty() && name != "step" && name != "epoch";
      });
  const at::Tensor table = log.numbers(names, at::kDouble);
  const auto cells = table.accessor<double, 2>();

  bool has_values = false;
  for (int64_t column = 1; column < std::ssize(names); ++column) {
    std::vector<detail::ChartPoint> points;
    for (int64_t row = 0; row < log.rows(); ++row) {
      if (std::isfinite(cells[row][0]) && std::isfinite(cells[row][column])) {
        points.push_back({.x = cells[row][0], .y = cells[row][column]});
      }
    }

    if (!points.empty()) {
      const std::string name = detail::column_name(names[column]);
      detail::ChartPanel& panel = panels[quantity_of(name)];
      panel.title = quantity_of(name);
      panel.curves[prefix + name] = std::move(points);
      has_values = true;
    }
  }
  if (!has_values) {
    throw Error(file.string() + ": holds no values to draw");
  }
}

}  // namespace

void plot(const std::vector<std::string>& run_folders,
          std::filesystem::path output) {
  if (output.has_extension() && output.extension() != ".svg") {
    throw Error(fmt::format("--output: found \"{}\", expected an .svg file",
                            output.string()));
  }

  const bool is_one_run = run_folders.size() == 1;
  Panels by_title;
  for (const std::string& folder : run_folders) {
    // A fit that failed at its first step has left a config and no log.
    const std::filesystem::path path = folder;
    if (!is_one_run && exists(path / "config.json") &&
        !exists(path / "metrics.csv")) {
      detail::warn(folder + ": has no metrics.csv, so it is left out");
      continue;
    }
    add_curves(path, is_one_run ? "" : folder + ": ", by_title);
  }
  if (by_title.empty()) {
    throw Error("none of the runs has values to draw");
  }

  std::vector<detail::ChartPanel> panels;
  for (auto& [title, panel] : by_title) {
    panels.push_back(std::move(panel));
  }
  if (output.empty()) {
    output = std::filesystem::path(is_one_run ? run_folders.front() : "") /
             "curves.svg";
  }
  detail::write_file(output, detail::draw_chart(panels));
  std::cout << output.string() << '\n';
}

}  // namespace levin::tool
