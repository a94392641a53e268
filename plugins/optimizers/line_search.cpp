// It widens an interval until that must hold a good distance, and then narrows
// it. The constants and safeguards are PyTorch's, so that both take the same
// steps.
#include "line_search.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace optimizers {
namespace {

bool has_fallen_enough(const Probe& probe, const Probe& start) {
  return !(probe.loss > start.loss + (1e-4 * probe.distance * start.slope));
}

bool is_flat_enough(const Probe& probe, const Probe& start) {
  return std::abs(probe.slope) <= -0.9 * start.slope;
}

/// Where the cubic through two probes is lowest, within the bounds.
double cubic_minimum(const Probe& one, const Probe& other, double least,
                     double most) {
  const bool is_ordered = one.distance <= other.distance;
  const Probe& left = is_ordered ? one : other;
  const Probe& right = is_ordered ? other : one;
  const double width = right.distance - left.distance;

  const double bend =
      left.slope + right.slope - (3 * (right.loss - left.loss) / width);
  const double root = std::sqrt((bend * bend) - (left.slope * right.slope));
  if (std::isnan(root)) {
    return (least + most) / 2;
  }
  const double back =
      (right.slope + root - bend) / (right.slope - left.slope + (2 * root));
  return std::min(std::max(right.distance - (width * back), least), most);
}

/// Narrows the interval between two probes, with at most `budget` further ones.
Probe zoom(const LineSearch& search, const Probe& start, Probe best,
           Probe other, int64_t budget) {
  const auto put_best_first = [&] {
    if (!(best.loss <= other.loss)) {
      std::swap(best, other);
    }
  };
  put_best_first();

  bool was_at_edge = false;
  for (; budget > 0; --budget) {
    const double least = std::min(best.distance, other.distance);
    const double most = std::max(best.distance, other.distance);
    if (most - least < search.shortest_interval) {
      break;
    }

    // A probe near an end gains little, so that is allowed only once in a row.
    double distance = cubic_minimum(best, other, least, most);
    const double margin = 0.1 * (most - least);
    const bool is_at_edge =
        std::min(most - distance, distance - least) < margin;
    const bool is_moved =
        is_at_edge && (was_at_edge || distance >= most || distance <= least);
    if (is_moved) {
      distance =
          most - distance < distance - least ? most - margin : least + margin;
    }
    was_at_edge = is_at_edge && !is_moved;

    Probe probe = search.probe(distance);
    if (!has_fallen_enough(probe, start) || probe.loss >= best.loss) {
      other = probe;
      put_best_first();
      continue;
    }
    if (is_flat_enough(probe, start)) {
      return probe;
    }
    if (probe.slope * (other.distance - best.distance) >= 0) {
      other = best;
    }
    best = probe;
  }
  return best;
}

}  // namespace

Probe strong_wolfe(const LineSearch& search, const Probe& start, double guess) {
  Probe before = start;
  Probe probe = search.probe(guess);
  for (int64_t used = 0; used < search.budget; ++used) {
    const bool has_risen = !has_fallen_enough(probe, start) ||
                           (used > 1 && probe.loss >= before.loss);
    if (!has_risen && is_flat_enough(probe, start)) {
      return probe;
    }
    if (has_risen || probe.slope >= 0) {
      return zoom(search, start, before, probe, search.budget - used);
    }

    const double further = cubic_minimum(
        before, probe,
        probe.distance + (0.01 * (probe.distance - before.distance)),
        10 * probe.distance);
    before = std::exchange(probe, search.probe(further));
  }
  return start.loss <= probe.loss ? start : probe;
}

}  // namespace optimizers
