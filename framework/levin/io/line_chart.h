#pragma once

#include <map>
#include <string>
#include <vector>

#include <levin/core/api.h>

namespace levin::detail {

struct ChartPoint {
  double x, y;
};

struct ChartPanel {
  std::string title;
  std::map<std::string, std::vector<ChartPoint>> curves{};
  std::string x_label = "step";

  /// Whether each x stands for ten to that power.
  bool has_exponents = false;
};

/// The panels side by side, as an SVG file. All points must be finite.
LEVIN_API std::string draw_chart(const std::vector<ChartPanel>& panels);

}  // namespace levin::detail
