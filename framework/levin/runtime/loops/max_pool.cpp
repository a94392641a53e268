#include <algorithm>
#include <cstring>
#include <limits>

#include <levin/runtime/loops/max_pool.h>
#include <levin/runtime/loops/vectorised.h>

namespace levin::detail {
namespace {

/// The part of a window that lies inside the image.
struct ClippedRange {
  ClippedRange(const PoolAxis& axis, int64_t output)
      : begin(std::max<int64_t>((output * axis.stride) - axis.padding, 0)),
        end(std::min((output * axis.stride) - axis.padding + axis.window,
                     axis.inputs)) {}

  int64_t begin, end;
};

/// The input rows and columns that one output pixel covers, along with the
/// image's width and channel count.
struct Window {
  ClippedRange rows, columns;
  int64_t width, channels;
};

// Eight lanes fit the registers of AVX2, and four those of every processor.
using EightFloats [[gnu::vector_size(32)]] = float;
using FourFloats [[gnu::vector_size(16)]] = float;
using OneFloat [[gnu::vector_size(4)]] = float;

template <typename Floats>
constexpr int64_t kLanes = sizeof(Floats) / sizeof(float);

/// Pools as many whole vectors of channels as fit, starting at `channel`.
/// Returns the first channel that it did not pool.
template <typename Floats>
[[gnu::always_inline]] inline int64_t pool_window(const Window& window,
                                                  int64_t channel,
                                                  const float* input,
                                                  float* output,
                                                  int64_t* pixels) {
  using Integers = decltype(Floats{} > Floats{});
  const auto [rows, columns, width, channels] = window;

  for (; channel + kLanes<Floats> <= channels; channel += kLanes<Floats>) {
    Floats best = Floats{} - std::numeric_limits<float>::infinity();
    Integers place =
        Integers{} + static_cast<int32_t>((rows.begin * width) + columns.begin);

    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        const int64_t pixel = (row * width) + column;
        Floats values;
        std::memcpy(&values, input + (pixel * channels) + channel,
                    sizeof values);

        // NOLINTNEXTLINE(misc-redundant-expression): it finds NaN
        const Integers wins = (values > best) | (values != values);
        best = wins ? values : best;
        place = wins ? Integers{} + static_cast<int32_t>(pixel) : place;
      }
    }

    std::memcpy(output + channel, &best, sizeof best);
    for (int64_t lane = 0; lane < kLanes<Floats>; ++lane) {
      pixels[channel + lane] = place[lane];
    }
  }
  return channel;
}

/// The backward pass of pool_window. Adding whole vectors at every pixel of the
/// window is faster than writing to each channel's argmax separately.
template <typename Floats>
[[gnu::always_inline]] inline int64_t unpool_window(
    const Window& window, int64_t channel, const float* output_gradient,
    const int64_t* pixels, float* input_gradient) {
  using Integers = decltype(Floats{} > Floats{});
  const auto [rows, columns, width, channels] = window;

  for (; channel + kLanes<Floats> <= channels; channel += kLanes<Floats>) {
    Floats gradient;
    std::memcpy(&gradient, output_gradient + channel, sizeof gradient);
    Integers place{};
    for (int64_t lane = 0; lane < kLanes<Floats>; ++lane) {
      place[lane] = static_cast<int32_t>(pixels[channel + lane]);
    }

    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        const int64_t pixel = (row * width) + column;
        float* target = input_gradient + (pixel * channels) + channel;
        Floats sum;
        std::memcpy(&sum, target, sizeof sum);
        sum += place == static_cast<int32_t>(pixel) ? gradient : Floats{};
        std::memcpy(target, &sum, sizeof sum);
      }
    }
  }
  return channel;
}

[[gnu::always_inline]] inline Window window_at(const PoolShape& shape,
                                               int64_t row, int64_t column) {
  return {ClippedRange(shape.down, row), ClippedRange(shape.across, column),
          shape.across.inputs, shape.channels};
}

LEVIN_VECTORISED void pool_image(const PoolShape shape, const float* input,
                                 float* output, int64_t* pixels) {
  for (int64_t row = 0; row < shape.down.outputs; ++row) {
    for (int64_t column = 0; column < shape.across.outputs; ++column) {
      const Window window = window_at(shape, row, column);
      int64_t done = pool_window<EightFloats>(window, 0, input, output, pixels);
      done = pool_window<FourFloats>(window, done, input, output, pixels);
      pool_window<OneFloat>(window, done, input, output, pixels);
      output += shape.channels;
      pixels += shape.channels;
    }
  }
}

LEVIN_VECTORISED void unpool_image(const PoolShape shape, const float* from,
                                   const int64_t* pixels, float* into) {
  for (int64_t row = 0; row < shape.down.outputs; ++row) {
    for (int64_t column = 0; column < shape.across.outputs; ++column) {
      const Window window = window_at(shape, row, column);
      int64_t done = unpool_window<EightFloats>(window, 0, from, pixels, into);
      done = unpool_window<FourFloats>(window, done, from, pixels, into);
      unpool_window<OneFloat>(window, done, from, pixels, into);
      from += shape.channels;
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
  // Zeroing one image at a time keeps it in the CPU cache for the additions
  // that follow.
  std::fill_n(input_gradient, shape.input_size(), 0.0F);
  unpool_image(shape, output_gradient, pixels, input_gradient);
}

}  // namespace levin::detail
