// Learning-rate schedules as pure functions of the step count, which makes
// them resumable from that count alone.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include <levin/optim/per_group.h>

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

/// A scheduler that the config can name.
struct CurveKind {
  std::string_view name;

  /// Reads PyTorch's options for it.
  Curve (*read)(const Options& options, PerGroupReader& per_group);

  /// Whether PyTorch computes each rate from the one before it, so that the
  /// schedule continues from a rate that was set by hand.
  bool is_chainable = true;
};

std::span<const CurveKind> curve_kinds();

}  // namespace levin::detail
