// All that Levin asks of oneDNN, which a machine may lack.
#pragma once

#include <cstdint>

#include <levin/core/api.h>

namespace levin::detail {

LEVIN_API bool has_onednn();

/// MKL keeps its best kernels for Intel's processors. The choice goes by the
/// processor and never by timing, since it changes rounding.
bool is_onednn_faster();

/// A float32 matrix whose rows, or else whose columns, are dense.
struct Matrix {
  float* data;
  int64_t row_stride;
  int64_t column_stride;

  /// The part from this row and column on.
  Matrix from(int64_t row, int64_t column) const {
    return {data + (row * row_stride) + (column * column_stride), row_stride,
            column_stride};
  }
};

/// result = alpha * left @ right + beta * result. The result's rows are dense.
struct Gemm {
  int64_t rows, inner, columns;
  Matrix left, right, result;
  float alpha, beta;
};

/// Uses BLAS's interface, which compiles nothing for a shape: a shape that is
/// new costs no more than one seen before, and there is no cache to fill.
/// Returns whether it worked, since it runs where nothing may throw.
bool run_on_onednn(const Gemm& gemm);

}  // namespace levin::detail
