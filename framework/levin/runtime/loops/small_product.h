// Matrix products that fit in a core's own caches. At that size, a BLAS spends
// more time on getting ready than on multiplying.
#pragma once

#include <levin/runtime/loops/matrix.h>

namespace levin::detail {

/// result = left @ right + addend.
struct Product {
  int64_t rows, inner, columns;

  /// They may have any strides. The addend's data is null if there is none.
  Matrix left, right, addend;

  /// Its rows are contiguous.
  Matrix result;
};

/// Works on the calling thread. Each size must be at least 1.
void multiply(const Product& product);

}  // namespace levin::detail
