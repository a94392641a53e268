#pragma once

#include <cstdint>
#include <functional>

#include <levin/core/tensor.h>

namespace optimizers {

/// What is known of the loss at some distance along a direction.
struct Probe {
  double distance = 0;
  double loss = 0;
  at::Tensor gradient{};
  double slope = 0;
};

struct LineSearch {
  std::function<Probe(double distance)> probe;

  /// How many probes it may make after the first.
  int64_t budget = 0;

  /// It stops once the interval that is left is shorter than this.
  double shortest_interval = 0;
};

/// Looks for a distance that meets the strong Wolfe conditions, and tries
/// `guess` first. It returns the best probe that it has if it finds none.
Probe strong_wolfe(const LineSearch& search, const Probe& start, double guess);

}  // namespace optimizers
