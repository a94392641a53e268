#include <algorithm>
#include <cmath>

#include <levin/runtime/loops/elementwise.h>
#include <levin/runtime/loops/softmax.h>
#include <levin/runtime/loops/sums.h>
#include <levin/runtime/loops/vectorised.h>

namespace levin::detail {
namespace {

/// Rows are often shorter than a vector, so this takes all of them at once.
void exponentiate(Rows rows, const float* input, float* output) {
  apply(Primitive::kExp, {Elements{.data = input, .is_uniform = false}}, output,
        rows.count * rows.length);
}

/// A NaN may get lost here, but it spoils the row's sum anyway.
inline float largest_of(const float* values, int64_t count) {
  float largest = values[0];
  for (int64_t i = 1; i < count; ++i) {
    largest = std::max(largest, values[i]);
  }
  return largest;
}

inline void exponentiate_shifted(Rows rows, const float* input, float* output) {
  for (int64_t first = 0; first < rows.count * rows.length;
       first += rows.length) {
    const float largest = largest_of(input + first, rows.length);
    for (int64_t i = first; i < first + rows.length; ++i) {
      output[i] = input[i] - largest;
    }
  }
  exponentiate(rows, output, output);
}

}  // namespace

LEVIN_VECTORISED void softmax_rows(Rows rows, const float* input,
                                   float* output) {
  exponentiate_shifted(rows, input, output);
  for (int64_t row = 0; row < rows.count; ++row, output += rows.length) {
    const double factor = 1 / sum_of({output, output + rows.length});
    for (int64_t i = 0; i < rows.length; ++i) {
      output[i] = static_cast<float>(output[i] * factor);
    }
  }
}

LEVIN_VECTORISED void log_softmax_rows(Rows rows, const float* input,
                                       float* output) {
  exponentiate_shifted(rows, input, output);
  for (int64_t row = 0; row < rows.count; ++row) {
    const float largest = largest_of(input, rows.length);
    const auto log_sum =
        std::log(static_cast<float>(sum_of({output, output + rows.length})));
    for (int64_t i = 0; i < rows.length; ++i) {
      output[i] = (input[i] - largest) - log_sum;
    }
    input += rows.length;
    output += rows.length;
  }
}

LEVIN_VECTORISED void softmax_rows_backward(Rows rows,
                                            const float* output_gradient,
                                            const float* output,
                                            float* input_gradient) {
  for (int64_t first = 0; first < rows.count * rows.length;
       first += rows.length) {
    const int64_t end = first + rows.length;
    const double mean = sum_of_products({output + first, output + end},
                                        output_gradient + first);
    for (int64_t i = first; i < end; ++i) {
      input_gradient[i] =
          static_cast<float>(output[i] * (output_gradient[i] - mean));
    }
  }
}

LEVIN_VECTORISED void log_softmax_rows_backward(Rows rows,
                                                const float* output_gradient,
                                                const float* output,
                                                float* input_gradient) {
  exponentiate(rows, output, input_gradient);
  for (int64_t first = 0; first < rows.count * rows.length;
       first += rows.length) {
    const int64_t end = first + rows.length;
    const auto sum = static_cast<float>(
        sum_of({output_gradient + first, output_gradient + end}));
    for (int64_t i = first; i < end; ++i) {
      input_gradient[i] = output_gradient[i] - (input_gradient[i] * sum);
    }
  }
}

}  // namespace levin::detail
