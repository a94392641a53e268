#include <algorithm>
#include <array>

#include <levin/runtime/loops/sums.h>
#include <levin/runtime/loops/vectorised.h>

namespace levin::detail {
namespace {

/// A compiler may not reorder a sum, so this spells out the partial sums.
template <typename Term>
[[gnu::always_inline]] inline double add_up(size_t count, const Term& term) {
  constexpr size_t kLanes = 32;
  double sum = 0;
  size_t i = 0;
  if (count >= kLanes) {
    std::array<double, kLanes> partial{};
    for (; i + kLanes <= count; i += kLanes) {
      for (size_t lane = 0; lane < kLanes; ++lane) {
        partial[lane] += term(i + lane);
      }
    }
    for (size_t half = kLanes / 2; half > 0; half /= 2) {
      for (size_t lane = 0; lane < half; ++lane) {
        partial[lane] += partial[lane + half];
      }
    }
    sum = partial[0];
  }
  for (; i < count; ++i) {
    sum += term(i);
  }
  return sum;
}

/// Sums the columns from `first` on, kWidth at a time and then fewer.
template <int64_t kWidth>
[[gnu::always_inline]] inline void sum_columns(const SumShape& shape,
                                               const float* values,
                                               double divisor, float* sums,
                                               int64_t first) {
  for (; first + kWidth <= shape.inner; first += kWidth) {
    std::array<double, kWidth> totals{};
    for (int64_t row = 0; row < shape.summed; ++row) {
      for (int64_t i = 0; i < kWidth; ++i) {
        totals[i] += values[(row * shape.inner) + first + i];
      }
    }
    for (int64_t i = 0; i < kWidth; ++i) {
      sums[first + i] = static_cast<float>(totals[i] / divisor);
    }
  }
  if constexpr (kWidth > 1) {
    sum_columns<kWidth / 2>(shape, values, divisor, sums, first);
  }
}

}  // namespace

LEVIN_VECTORISED double sum_of(std::span<const float> values) {
  return add_up(values.size(), [&](size_t i) { return double{values[i]}; });
}

LEVIN_VECTORISED double sum_of_products(std::span<const float> values,
                                        const float* factors) {
  return add_up(values.size(),
                [&](size_t i) { return double{values[i]} * factors[i]; });
}

LEVIN_VECTORISED double sum_of_squared_differences(
    std::span<const float> values, const float* others) {
  return add_up(values.size(), [&](size_t i) {
    const float difference = values[i] - others[i];
    return double{difference * difference};
  });
}

LEVIN_VECTORISED void sum_over_middle(const SumShape& shape,
                                      const float* values, double divisor,
                                      float* sums) {
  for (int64_t i = 0; i < shape.outer; ++i) {
    if (shape.inner == 1) {
      const double sum =
          add_up(shape.summed, [&](size_t k) { return double{values[k]}; });
      *sums = static_cast<float>(sum / divisor);
    } else {
      sum_columns<32>(shape, values, divisor, sums, 0);
    }
    values += shape.summed * shape.inner;
    sums += shape.inner;
  }
}

}  // namespace levin::detail
