// The text of the progress bar.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/results.h>

namespace levin::detail {

/// A whole run's values in a few characters. When it is full it averages
/// neighbours, so it never grows.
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

/// For a log file: no bar, no curve and no colour.
LEVIN_API std::string plain_line(const Status& status);

/// For a terminal. It leaves out what matters least until it fits.
LEVIN_API std::string live_line(const Status& status, size_t columns,
                                bool has_colour);

}  // namespace levin::detail
