#pragma once

#include <cstdint>

#include <levin/core/options.h>

namespace levin::detail {

/// A term's weight at each step. A plain number is a ramp that goes nowhere.
class WeightSchedule {
 public:
  /// Reads the "weight" of a term's entry.
  explicit WeightSchedule(const Options& spec);

  double at(int64_t step) const;
  bool is_constant() const { return end_ == 0; }

 private:
  double from_ = 0;
  double to_ = 0;
  int64_t start_ = 0;
  int64_t end_ = 0;
  bool is_cosine_ = false;
};

}  // namespace levin::detail
