// Learning-rate schedules as pure functions of the step count, which makes
// them resumable from that count alone.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <levin/core/options.h>

namespace levin::detail {

struct CurvePoint {
  double lr;
  std::optional<double> momentum{};
};

struct CurveQuery {
  int64_t count;
  size_t group;
  double initial_lr;

  /// How many times the run will step the scheduler, if that is known.
  std::optional<int64_t> planned_count;
};

using Curve = std::function<CurvePoint(const CurveQuery&)>;

/// The curve of that name, with PyTorch's options.
Curve make_curve(const std::string& name, const Options& options,
                 size_t groups);

/// An option that is one number for all groups, or a list with one for each.
std::vector<double> per_group(const Options& options, std::string_view key,
                              std::optional<double> fallback, size_t groups);

}  // namespace levin::detail
