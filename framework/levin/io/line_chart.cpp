#include <algorithm>
#include <array>
#include <cmath>

#include <ATen/ceil_div.h>
#include <fmt/format.h>

#include <levin/io/line_chart.h>

namespace levin::detail {
namespace {

constexpr int kPanelWidth = 420;
constexpr int kPanelsAcross = 3;

// The plotting area inside a panel.
constexpr double kLeft = 62;
constexpr double kRight = 400;
constexpr double kTop = 34;
constexpr double kBottom = 205;

// The legend is below it, with a line for each curve.
constexpr int kLegendTop = 237;
constexpr int kLineHeight = 13;

std::string escaped(std::string_view text) {
  std::string xml;
  for (const char letter : text) {
    if (std::string_view("<>&\"'").find(letter) != std::string::npos) {
      xml += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      // XML cannot represent most control characters, so they become spaces.
      xml += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return xml;
}

std::string svg_text(double x, double y, std::string_view attributes,
                     std::string_view text) {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", x, y,
                     attributes, escaped(text));
}

/// Of each stretch of a long curve, it keeps the lowest and the highest point,
/// so that no spike is lost.
std::vector<ChartPoint> thinned(const std::vector<ChartPoint>& points) {
  constexpr size_t kStretches = 1000;
  if (points.size() <= 2 * kStretches) {
    return points;
  }
  std::vector<ChartPoint> kept = {points.front()};
  for (size_t i = 0; i < kStretches; ++i) {
    const auto [low, high] = std::ranges::minmax_element(
        points.data() + (points.size() * i / kStretches),
        points.data() + (points.size() * (i + 1) / kStretches), {},
        &ChartPoint::y);
    kept.push_back(*std::min(low, high));
    kept.push_back(*std::max(low, high));
  }
  kept.push_back(points.back());
  return kept;
}

/// Maps values to pixels, and picks round numbers for the ticks.
struct Axis {
  double low = INFINITY;
  double high = -INFINITY;

  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }

  double position(double value, double from, double to) const {
    return std::lerp(from, to, high > low ? (value - low) / (high - low) : 0.5);
  }

  std::vector<double> ticks() const {
    const double span = high - low;
    if (!std::isnormal(span) || span < 1e-9 * std::abs(high)) {
      return {low};
    }
    double gap = std::pow(10, std::floor(std::log10(span)) - 1);
    for (const double factor : {2.0, 2.5, 2.0, 2.0}) {
      gap *= span / gap > 6 ? factor : 1;
    }
    std::vector<double> ticks;
    for (int64_t i = std::llround(std::ceil(low / gap));
         static_cast<double>(i) * gap <= high; ++i) {
      ticks.push_back(static_cast<double>(i) * gap);
    }
    return ticks;
  }
};

std::string draw_panel(const ChartPanel& panel) {
  constexpr std::array<std::string_view, 6> kColours = {
      "#0072b2", "#d55e00", "#56b4e9", "#009e73", "#cc79a7", "#e69f00"};
  Axis across;
  Axis up;
  for (const auto& [name, points] : panel.curves) {
    for (const ChartPoint& point : points) {
      across.include(point.x);
      up.include(point.y);
    }
  }

  std::string svg =
      svg_text(kLeft, 20, R"(font-size="14" font-weight="bold")", panel.title);
  for (const double tick : up.ticks()) {
    const double y = up.position(tick, kBottom, kTop);
    svg += fmt::format("<path d=\"M{} {:.1f}H{}\" stroke=\"#ddd\"/>\n", kLeft,
                       y, kRight);
    svg += svg_text(kLeft - 6, y + 4, R"(text-anchor="end")",
                    fmt::format("{:.4g}", tick));
  }
  for (const double tick : across.ticks()) {
    svg +=
        svg_text(across.position(tick, kLeft, kRight), kBottom + 16,
                 R"(text-anchor="middle")",
                 panel.has_exponents ? fmt::format("{:.2g}", std::pow(10, tick))
                                     : fmt::format("{:.9g}", tick));
  }
  svg += svg_text(kRight, kLegendTop, R"(text-anchor="end")", panel.x_label);

  for (int index = 0; const auto& [name, points] : panel.curves) {
    std::string path;
    for (const ChartPoint& point : thinned(points)) {
      path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? 'M' : 'L',
                          across.position(point.x, kLeft, kRight),
                          up.position(point.y, kBottom, kTop));
    }
    // A round cap on a line of no length shows a lone value as a dot.
    const auto colour = kColours.at(index % kColours.size());
    const bool is_dashed = index / kColours.size() % 2 == 1;
    svg += fmt::format(
        "<path d=\"{}h0\" fill=\"none\" stroke=\"{}\" stroke-width=\"{}\" "
        "stroke-linecap=\"round\"{}/>\n",
        path, colour, points.size() == 1 ? 7 : 1.6,
        is_dashed ? R"( stroke-dasharray="5 4")" : "");
    svg += svg_text(kLeft, kLegendTop + (kLineHeight * index++),
                    fmt::format("fill=\"{}\"", colour),
                    is_dashed ? name + " (dashed)" : name);
  }
  return svg;
}

}  // namespace

std::string draw_chart(const std::vector<ChartPanel>& panels) {
  int height = 0;
  for (const ChartPanel& panel : panels) {
    const auto lines = static_cast<int>(panel.curves.size());
    height = std::max(height, kLegendTop + (kLineHeight * lines));
  }

  const auto count = static_cast<int>(panels.size());
  std::string svg = fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{}\" height=\"{}\" "
      "font-family=\"sans-serif\" font-size=\"11\">\n"
      "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
      std::min(count, kPanelsAcross) * kPanelWidth,
      at::ceil_div(count, kPanelsAcross) * height);

  for (int index = 0; const ChartPanel& panel : panels) {
    svg += fmt::format("<g transform=\"translate({} {})\">\n{}</g>\n",
                       index % kPanelsAcross * kPanelWidth,
                       index / kPanelsAcross * height, draw_panel(panel));
    ++index;
  }
  return svg + "</svg>\n";
}

}  // namespace levin::detail
