#pragma once

#include <cstdint>

namespace levin::detail {

/// A float32 matrix in memory that something else owns.
struct Matrix {
  float* data;
  int64_t row_stride;
  int64_t column_stride;

  /// The submatrix that starts at this row and column.
  Matrix from(int64_t row, int64_t column) const {
    return {data + (row * row_stride) + (column * column_stride), row_stride,
            column_stride};
  }

  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

}  // namespace levin::detail
