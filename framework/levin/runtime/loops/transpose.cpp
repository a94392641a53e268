#include <algorithm>

#include <levin/runtime/loops/targets.h>
#include <levin/runtime/loops/transpose.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "levin/runtime/loops/transpose.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include <hwy/highway.h>

#include <levin/runtime/loops/square.h>

HWY_BEFORE_NAMESPACE();
namespace levin::detail::HWY_NAMESPACE {

void copy_transposed_here(Matrix from, int64_t rows, int64_t columns,
                          Matrix to) {
  for (int64_t top = 0; top < rows; top += kLanes) {
    for (int64_t left = 0; left < columns; left += kLanes) {
      const int64_t width = std::min(columns - left, kLanes);
      const Square square =
          load_square(from.from(top, left), rows - top, width);

      HWY_UNROLL(16)
      for (int64_t i = 0; i < kLanes; ++i) {
        if (top + i < rows) {
          hn::StoreN(square[i], kFloats, to.from(top + i, left).data, width);
        }
      }
    }
  }
}

}  // namespace levin::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace levin::detail {

HWY_EXPORT(copy_transposed_here);

void copy_transposed(Matrix from, int64_t rows, int64_t columns, Matrix to) {
  HWY_DYNAMIC_DISPATCH(copy_transposed_here)(from, rows, columns, to);
}

}  // namespace levin::detail
#endif
