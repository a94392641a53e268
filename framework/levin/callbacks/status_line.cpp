#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include <levin/callbacks/status_line.h>

namespace levin::detail {
namespace {

struct Segment {
  std::string text;
  int importance;
  bool is_coloured = false;
};

bool starts_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) != 0x80;
}

size_t width_of(const std::vector<Segment>& segments) {
  size_t width = 2 * (segments.size() - 1);
  for (const auto& segment : segments) {
    width += static_cast<size_t>(
        std::ranges::count_if(segment.text, starts_character));
  }
  return width;
}

std::string clock_text(double seconds) {
  const auto whole = static_cast<int64_t>(std::min(seconds, 1e9));
  return whole < 3600 ? fmt::format("{}:{:02}", whole / 60, whole % 60)
                      : fmt::format("{}:{:02}:{:02}", whole / 3600,
                                    whole / 60 % 60, whole % 60);
}

std::string bar_text(int64_t done, int64_t total) {
  constexpr int64_t kCells = 20;
  std::string bar;
  for (int64_t cell = 0; cell < kCells; ++cell) {
    bar += cell < done * kCells / total ? "━" : "─";
  }
  return bar;
}

std::vector<Segment> segments_of(const Status& status, bool is_live) {
  const int64_t total = status.total.value_or(0);
  std::vector<Segment> segments = {{.text = status.title, .importance = 9}};
  if (is_live && total > 0) {
    segments.push_back({.text = bar_text(status.done, total),
                        .importance = 1,
                        .is_coloured = true});
  }
  segments.push_back({.text = total > 0
                                  ? fmt::format("{}/{}", status.done, total)
                                  : std::to_string(status.done),
                      .importance = 8});

  if (status.rate > 0) {
    segments.push_back({.text = fmt::format("{:.{}f} it/s", status.rate,
                                            status.rate < 100 ? 1 : 0),
                        .importance = 4});
  }
  if (status.rate > 0 && status.done < total) {
    segments.push_back(
        {.text = clock_text(static_cast<double>(total - status.done) /
                            status.rate) +
                 " left",
         .importance = 5});
  }
  if (is_live && !status.curve.empty()) {
    segments.push_back(
        {.text = status.curve, .importance = 3, .is_coloured = true});
  }
  for (int importance = 6; const auto& [name, value] : status.values) {
    segments.push_back({.text = fmt::format("{} {:.4g}", name, value),
                        .importance = std::exchange(importance, 2)});
  }
  return segments;
}

std::string joined(const std::vector<Segment>& segments, bool has_colour) {
  std::string line;
  for (const auto& segment : segments) {
    line += line.empty() ? "" : "  ";
    line += has_colour && segment.is_coloured
                ? fmt::format("\x1b[36m{}\x1b[0m", segment.text)
                : segment.text;
  }
  return line;
}

}  // namespace

void Sparkline::add(double value) {
  if (!std::isfinite(value)) {
    return;
  }
  pending_sum_ += value;
  if (++pending_count_ < values_per_point_) {
    return;
  }
  points_.push_back(std::exchange(pending_sum_, 0) /
                    static_cast<double>(std::exchange(pending_count_, 0)));

  if (points_.size() == 2 * kWidth) {
    for (size_t i = 0; i < kWidth; ++i) {
      points_[i] = (points_[2 * i] + points_[(2 * i) + 1]) / 2;
    }
    points_.resize(kWidth);
    values_per_point_ *= 2;
  }
}

std::string Sparkline::text() const {
  constexpr std::array<std::string_view, 8> kBlocks = {"▁", "▂", "▃", "▄",
                                                       "▅", "▆", "▇", "█"};
  if (points_.size() < 2) {
    return "";
  }

  const auto [low, high] = std::ranges::minmax(points_);
  const size_t shown = std::min(points_.size(), kWidth);
  std::string text;
  for (size_t i = 0; i < shown; ++i) {
    const double point = points_[i * (points_.size() - 1) / (shown - 1)];
    text += kBlocks.at(
        high > low ? std::lround(7 * (point - low) / (high - low)) : 0);
  }
  return text;
}

std::string plain_line(const Status& status) {
  return joined(segments_of(status, /*is_live=*/false), /*has_colour=*/false);
}

std::string live_line(const Status& status, size_t columns, bool has_colour) {
  auto segments = segments_of(status, /*is_live=*/true);
  while (segments.size() > 1 && width_of(segments) > columns) {
    const auto least = std::ranges::min_element(
        segments.rbegin(), segments.rend(), {}, &Segment::importance);
    segments.erase(std::next(least).base());
  }
  if (width_of(segments) > columns) {
    segments.front().text.resize(columns);
  }
  return joined(segments, has_colour);
}

}  // namespace levin::detail
