#include <algorithm>
#include <cstring>
#include <limits>

#include <levin/runtime/loops/max_pool.h>
#include <levin/runtime/loops/vectorised.h>

namespace levin::detail {
namespace {

/// The part of a window that lies inside the image.
struct Reach {
  Reach(const PoolAxis& axis, int64_t output)
      : begin(std::max<int64_t>((output * axis.stride) - axis.padding, 0)),
        end(std::min((output * axis.stride) - axis.padding + axis.window,
                     axis.inputs)) {}

  int64_t begin, end;
};

// Eight lanes fit the registers of AVX2, and four those of every processor.
using EightFloats [[gnu::vector_size(32)]] = float;
using FourFloats [[gnu::vector_size(16)]] = float;
using OneFloat [[gnu::vector_size(4)]] = float;

/// Pools one window for the channels from `channel` on, as far as whole
/// vectors of them reach. Returns the first channel that is left.
template <typename Floats>
[[gnu::always_inline]] inline int64_t pool_window(
    const PoolShape& shape, Reach rows, Reach columns, int64_t channel,
    const float* input, float* output, int64_t* pixels) {
  using Integers = decltype(Floats{} > Floats{});
  constexpr int64_t kLanes = sizeof(Floats) / sizeof(float);
  const int64_t width = shape.across.inputs;

  for (; channel + kLanes <= shape.channels; channel += kLanes) {
    Floats best = Floats{} - std::numeric_limits<float>::infinity();
    Integers place =
        Integers{} + static_cast<int32_t>((rows.begin * width) + columns.begin);

    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        const int64_t pixel = (row * width) + column;
        Floats values;
        std::memcpy(&values, input + (pixel * shape.channels) + channel,
                    sizeof values);

        // NOLINTNEXTLINE(misc-redundant-expression): it finds NaN
        const Integers wins = (values > best) | (values != values);
        best = wins ? values : best;
        place = wins ? Integers{} + static_cast<int32_t>(pixel) : place;
      }
    }

    std::memcpy(output + channel, &best, sizeof best);
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      pixels[channel + lane] = place[lane];
    }
  }
  return channel;
}

LEVIN_VECTORISED void pool_image(const PoolShape shape, const float* input,
                                 float* output, int64_t* pixels) {
  for (int64_t row = 0; row < shape.down.outputs; ++row) {
    const Reach rows(shape.down, row);
    for (int64_t column = 0; column < shape.across.outputs; ++column) {
      const Reach columns(shape.across, column);
      int64_t done = pool_window<EightFloats>(shape, rows, columns, 0, input,
                                              output, pixels);
      done = pool_window<FourFloats>(shape, rows, columns, done, input, output,
                                     pixels);
      pool_window<OneFloat>(shape, rows, columns, done, input, output, pixels);
      output += shape.channels;
      pixels += shape.channels;
    }
  }
}

}  // namespace

void max_pool(const PoolShape& shape, const float* input, float* output,
              int64_t* pixels) {
  pool_image(shape, input, output, pixels);
}

void max_pool_backward(const PoolShape& shape, const float* output_gradient,
                       const int64_t* pixels, float* input_gradient) {
  const int64_t channels = shape.channels;
  const int64_t size = shape.output_size();

  // Zeroing an image at a time leaves it in the cache for the sums.
  std::fill_n(input_gradient, shape.input_size(), 0.0F);
  for (int64_t start = 0; start < size; start += channels) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      input_gradient[(pixels[start + channel] * channels) + channel] +=
          output_gradient[start + channel];
    }
  }
}

}  // namespace levin::detail
