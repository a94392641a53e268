// Sums of float32 numbers. They are taken in float64, so their order hardly
// matters.
#pragma once

#include <cstdint>
#include <span>

namespace levin::detail {

double sum_of(std::span<const float> values);
double sum_of_products(std::span<const float> values, const float* factors);
double sum_of_squared_differences(std::span<const float> values,
                                  const float* others);

/// A contiguous tensor, seen as three dimensions.
struct SumShape {
  int64_t outer, summed, inner;
};

/// Sums over the middle dimension, and divides by `divisor`.
void sum_over_middle(const SumShape& shape, const float* values, double divisor,
                     float* sums);

}  // namespace levin::detail
