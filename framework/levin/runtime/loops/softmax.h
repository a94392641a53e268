// Softmax over the rows of a contiguous float32 matrix.
#pragma once

#include <cstdint>

namespace levin::detail {

struct Rows {
  int64_t count, length;
};

void softmax_rows(Rows rows, const float* input, float* output);
void softmax_rows_backward(Rows rows, const float* output_gradient,
                           const float* output, float* input_gradient);

void log_softmax_rows(Rows rows, const float* input, float* output);
void log_softmax_rows_backward(Rows rows, const float* output_gradient,
                               const float* output, float* input_gradient);

}  // namespace levin::detail
