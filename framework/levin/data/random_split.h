#pragma once

#include <cstdint>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/batch.h>

namespace levin {

/// Splits the numbers from 0 to count - 1 into random, disjoint parts. The
/// fractions must sum to 1, and the same seed gives the same parts.
LEVIN_API std::vector<at::Tensor> random_split(
    int64_t count, const std::vector<double>& fractions, uint64_t seed);

/// Splits the samples, which are the rows of `fields`, in the same way.
LEVIN_API std::vector<Batch> random_split(const Batch& fields,
                                          const std::vector<double>& fractions,
                                          uint64_t seed);

}  // namespace levin
