// levin plot draws a panel for each logged quantity, with its training,
// validation and test curves together.
#include <algorithm>
#include <array>
#include <cmath>
#include <iostream>
#include <map>

#include <fmt/format.h>

#include <levin/data/csv.h>
#include <levin/io/metrics_csv.h>
#include <levin/support/file.h>

#include "commands.h"

namespace levin::tool {
namespace {

struct Point {
  double x, y;
};

using Curves = std::map<std::string, std::vector<Point>>;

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

/// Of each stretch of a long curve, it keeps the lowest and the highest point,
/// so that no spike is lost.
std::vector<Point> thinned(const std::vector<Point>& points) {
  constexpr size_t kStretches = 1000;
  if (points.size() <= 2 * kStretches) {
    return points;
  }
  std::vector<Point> kept = {points.front()};
  for (size_t i = 0; i < kStretches; ++i) {
    const auto [low, high] = std::ranges::minmax_element(
        points.data() + (points.size() * i / kStretches),
        points.data() + (points.size() * (i + 1) / kStretches), {}, &Point::y);
    kept.push_back(*std::min(low, high));
    kept.push_back(*std::max(low, high));
  }
  kept.push_back(points.back());
  return kept;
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

std::map<std::string, Curves> read_panels(const std::filesystem::path& file) {
  const Table log = read_log(file);
  std::vector<std::string> names = {"step"};
  std::ranges::copy_if(
      log.columns(), std::back_inserter(names), [](const std::string& name) {
        return !name.empty() && name != "step" && name != "epoch";
      });
  const at::Tensor table = log.numbers(names, at::kDouble);
  const auto cells = table.accessor<double, 2>();

  std::map<std::string, Curves> panels;
  for (int64_t column = 1; column < std::ssize(names); ++column) {
    std::vector<Point> points;
    for (int64_t row = 0; row < log.rows(); ++row) {
      const Point point{.x = cells[row][0], .y = cells[row][column]};
      if (std::isfinite(point.x) && std::isfinite(point.y)) {
        points.push_back(point);
      }
    }
    if (!points.empty()) {
      const std::string name = detail::column_name(names[column]);
      panels[quantity_of(name)][name] = thinned(points);
    }
  }
  return panels;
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

std::string draw_panel(const std::string& title, const Curves& curves) {
  constexpr std::array<std::string_view, 6> kColours = {
      "#0072b2", "#d55e00", "#56b4e9", "#009e73", "#cc79a7", "#e69f00"};
  Axis across;
  Axis up;
  for (const auto& [name, points] : curves) {
    for (const Point& point : points) {
      across.include(point.x);
      up.include(point.y);
    }
  }

  std::string svg =
      svg_text(kLeft, 20, R"(font-size="14" font-weight="bold")", title);
  for (const double tick : up.ticks()) {
    const double y = up.position(tick, kBottom, kTop);
    svg += fmt::format("<path d=\"M{} {:.1f}H{}\" stroke=\"#ddd\"/>\n", kLeft,
                       y, kRight);
    svg += svg_text(kLeft - 6, y + 4, R"(text-anchor="end")",
                    fmt::format("{:.4g}", tick));
  }
  for (const double tick : across.ticks()) {
    svg += svg_text(across.position(tick, kLeft, kRight), kBottom + 16,
                    R"(text-anchor="middle")", fmt::format("{:.9g}", tick));
  }
  svg += svg_text(kRight, kLegendTop, R"(text-anchor="end")", "step");

  for (int index = 0; const auto& [name, points] : curves) {
    std::string path;
    for (const Point& point : points) {
      path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? 'M' : 'L',
                          across.position(point.x, kLeft, kRight),
                          up.position(point.y, kBottom, kTop));
    }
    // A round cap on a line of no length shows a lone value as a dot.
    const auto colour = kColours.at(index % kColours.size());
    svg += fmt::format(
        "<path d=\"{}h0\" fill=\"none\" stroke=\"{}\" stroke-width=\"{}\" "
        "stroke-linecap=\"round\"/>\n",
        path, colour, points.size() == 1 ? 7 : 1.6);
    svg += svg_text(kLeft, kLegendTop + (kLineHeight * index++),
                    fmt::format("fill=\"{}\"", colour), name);
  }
  return svg;
}

}  // namespace

void plot(const std::filesystem::path& run_folder,
          std::filesystem::path output) {
  if (output.has_extension() && output.extension() != ".svg") {
    throw Error(fmt::format("--output: found \"{}\", expected an .svg file",
                            output.string()));
  }
  const auto file = run_folder / "metrics.csv";
  if (!std::filesystem::exists(file)) {
    throw Error(
        fmt::format("{}: has no metrics.csv. Expected a run's folder, such as "
                    "runs/version_0",
                    run_folder.string()));
  }
  const auto panels = read_panels(file);
  if (panels.empty()) {
    throw Error(file.string() + ": holds no values to draw");
  }

  int height = 0;
  for (const auto& [title, curves] : panels) {
    const auto lines = static_cast<int>(curves.size());
    height = std::max(height, kLegendTop + (kLineHeight * lines));
  }

  const auto count = static_cast<int>(panels.size());
  std::string svg = fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{}\" height=\"{}\" "
      "font-family=\"sans-serif\" font-size=\"11\">\n"
      "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
      std::min(count, kPanelsAcross) * kPanelWidth,
      (count + kPanelsAcross - 1) / kPanelsAcross * height);
  for (int index = 0; const auto& [title, curves] : panels) {
    svg +=
        fmt::format("<g transform=\"translate({} {})\">\n{}</g>\n",
                    index % kPanelsAcross * kPanelWidth,
                    index / kPanelsAcross * height, draw_panel(title, curves));
    ++index;
  }

  if (output.empty()) {
    output = run_folder / "curves.svg";
  }
  detail::write_file(output, svg + "</svg>\n");
  std::cout << output.string() << '\n';
}

}  // namespace levin::tool
