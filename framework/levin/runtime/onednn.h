// Levin's interface to oneDNN, which may not be installed.
#pragma once

#include <cstdint>

#include <levin/core/api.h>

namespace levin::detail {

LEVIN_API bool has_onednn();

/// Whether oneDNN should replace MKL, which uses its best kernels only on Intel
/// processors. The answer depends on the processor and never on a timing, since
/// the choice changes rounding.
bool is_onednn_faster();

/// A float32 matrix in row-major or column-major order.
struct Matrix {
  float* data;
  int64_t row_stride;
  int64_t column_stride;

  /// The submatrix that starts at this row and column.
  Matrix from(int64_t row, int64_t column) const {
    return {data + (row * row_stride) + (column * column_stride), row_stride,
            column_stride};
  }
};

/// result = alpha * left @ right + beta * result. The result is row-major.
struct Gemm {
  int64_t rows, inner, columns;
  Matrix left, right, result;
  float alpha, beta;
};

/// Uses oneDNN's BLAS interface, which compiles no kernel per shape, so a new
/// shape costs no more than a repeated one. Returns false on failure, because
/// it runs in parallel regions, where nothing may throw.
bool run_on_onednn(const Gemm& gemm);

}  // namespace levin::detail
