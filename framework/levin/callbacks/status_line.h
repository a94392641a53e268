// The text of the progress bar.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/results.h>

namespace levin::detail {

/// Draws a whole run's values in a few characters. When its buffer is full, it
/// averages neighbouring points, so its memory stays bounded.
class LEVIN_API Sparkline {
 public:
  static constexpr size_t kWidth = 16;

  void add(double value);
  std::string text() const;

 private:
  std::vector<double> points_;
  int64_t values_per_point_ = 1;
  int64_t pending_count_ = 0;
  double pending_sum_ = 0;
};

struct Status {
  std::string title;
  int64_t done = 0;
  std::optional<int64_t> total{};
  double rate = 0;  // batches a second
  Results values{};
  std::string curve{};
};

/// Formats the status for a log file, without the bar, the curve or colour.
LEVIN_API std::string plain_line(const Status& status);

/// Formats the status for a terminal. It drops the least important parts until
/// the line fits in `columns`.
LEVIN_API std::string live_line(const Status& status, size_t columns,
                                bool has_colour);

}  // namespace levin::detail
