// Levin's interface to oneDNN, which may not be installed.
#pragma once

#include <cstdint>

#include <levin/core/api.h>
#include <levin/runtime/loops/matrix.h>

namespace levin::detail {

LEVIN_API bool has_onednn();

/// Whether oneDNN should replace MKL, which uses its best kernels only on Intel
/// processors. The answer depends on the processor and never on a timing, since
/// the choice changes rounding.
bool is_onednn_faster();

/// result = alpha * left @ right + beta * result. The result is row-major, and
/// the others may also be column-major.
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
