#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include <levin/core/api.h>

namespace levin {

struct LrFinderOptions {
  double min_lr = 1e-7;
  double max_lr = 1;

  /// The optimizer steps over which the rate grows, by the same factor in each.
  int64_t steps = 100;

  /// The sweep ends once the loss is this many times its lowest value.
  double early_stop_threshold = 4;
};

/// What Trainer::find_lr() has measured.
struct LEVIN_API LrFinderResult {
  std::vector<double> lrs;

  /// The total loss at each rate, as a moving average.
  std::vector<double> losses;

  /// The rate at which the loss falls fastest, unless it never falls.
  std::optional<double> suggestion() const;

  void write_svg(const std::filesystem::path& path) const;
};

}  // namespace levin
