// Turns columns into rows, in registers. Highway includes this once for each
// kind of processor, so its guard toggles.
#if defined(LEVIN_LOOPS_SQUARE_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEVIN_LOOPS_SQUARE_H
#undef LEVIN_LOOPS_SQUARE_H
#else
#define LEVIN_LOOPS_SQUARE_H
#endif

#include <array>

#include <hwy/highway.h>

#include <levin/runtime/loops/floats.h>
#include <levin/runtime/loops/matrix.h>

HWY_BEFORE_NAMESPACE();
namespace levin::detail::HWY_NAMESPACE {

using Square = std::array<V, kLanes>;

/// The first kLanes rows of a matrix whose columns are contiguous, a vector
/// each. What lies past `rows` or `columns` is zero.
HWY_INLINE Square load_square(Matrix from, int64_t rows, int64_t columns) {
  Square vectors;
  HWY_UNROLL(16)
  for (int64_t i = 0; i < kLanes; ++i) {
    vectors[i] = i >= columns ? hn::Zero(kFloats)
                 : rows >= kLanes
                     ? hn::LoadU(kFloats, from.from(0, i).data)
                     : hn::LoadN(kFloats, from.from(0, i).data, rows);
  }

  // Each perfect shuffle moves one bit of an index from the row to the column.
  HWY_UNROLL(4)
  for (int64_t width = 1; width < kLanes; width *= 2) {
    const Square old = vectors;
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kLanes / 2; ++i) {
      const auto other = old[i + (kLanes / 2)];
      vectors[2 * i] = hn::InterleaveWholeLower(kFloats, old[i], other);
      vectors[(2 * i) + 1] = hn::InterleaveWholeUpper(kFloats, old[i], other);
    }
  }
  return vectors;
}

}  // namespace levin::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
