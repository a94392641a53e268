// Max-pooling of one float32 image.
#pragma once

#include <cstdint>

namespace levin::detail {

/// How a window moves along the height or the width.
struct PoolAxis {
  int64_t inputs, outputs, window, stride, padding;
};

struct PoolShape {
  PoolAxis down, across;
  int64_t channels;

  int64_t input_size() const { return down.inputs * across.inputs * channels; }
  int64_t output_size() const {
    return down.outputs * across.outputs * channels;
  }
};

/// Writes each window's maximum and the pixel that holds it. As in LibTorch,
/// the first of equal values wins, and the last NaN wins over all. The image is
/// channels-last.
void max_pool(const PoolShape& shape, const float* input, float* output,
              int64_t* pixels);

void max_pool_backward(const PoolShape& shape, const float* output_gradient,
                       const int64_t* pixels, float* input_gradient);

/// The same for an image whose channels follow each other. The stride across
/// must be 1 or 2.
void max_pool_planes(const PoolShape& shape, const float* input, float* output,
                     int64_t* pixels);

void max_pool_planes_backward(const PoolShape& shape,
                              const float* output_gradient,
                              const int64_t* pixels, float* input_gradient);

}  // namespace levin::detail
