#pragma once

#include <levin/runtime/loops/matrix.h>

namespace levin::detail {

/// Copies a matrix whose columns are contiguous into one whose rows are.
void copy_transposed(Matrix from, int64_t rows, int64_t columns, Matrix to);

}  // namespace levin::detail
