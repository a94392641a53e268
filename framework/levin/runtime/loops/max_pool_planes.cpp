#include <algorithm>
#include <limits>
#include <vector>

#include <levin/runtime/loops/max_pool.h>
#include <levin/runtime/loops/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "levin/runtime/loops/max_pool_planes.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include <hwy/highway.h>

#include <levin/runtime/loops/floats.h>

HWY_BEFORE_NAMESPACE();
namespace levin::detail::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<int32_t> kIntegers;
constexpr hn::ScalableTag<int64_t> kLongs;
constexpr float kLowest = -std::numeric_limits<float>::infinity();

/// A channel of an image, with its padding around it.
struct Plane {
  const float* values;
  int64_t width;

  /// How many numbers may be read, which may go on into the next planes.
  int64_t readable;

  /// Every `stride`th number from a position on. The stride is 1 or 2.
  HWY_INLINE auto load(int64_t position, int64_t stride) const {
    const auto low = load(position);
    return stride == 1 ? low
                       : hn::ConcatEven(kFloats, load(position + kLanes), low);
  }

  HWY_INLINE hn::Vec<decltype(kFloats)> load(int64_t position) const {
    return position + kLanes <= readable
               ? hn::LoadU(kFloats, values + position)
               : hn::LoadN(kFloats, values + std::min(position, readable),
                           std::max<int64_t>(readable - position, 0));
  }
};

/// Pools a vector of neighbouring windows, from `column` on in an output row.
HWY_INLINE void pool_windows(const PoolShape& shape, const Plane& plane,
                             int64_t row, int64_t column, float* output,
                             int64_t* pixels) {
  const auto& [down, across, channels] = shape;
  const auto all = [](int64_t number) HWY_ATTR {
    return hn::Set(kIntegers, static_cast<int32_t>(number));
  };
  const int64_t top = row * down.stride;
  const int64_t left = column * across.stride;
  const auto lefts = hn::MulAdd(hn::Iota(kIntegers, 0), all(across.stride),
                                all(left - across.padding));

  auto best = hn::Set(kFloats, kLowest);
  auto place =
      hn::Add(hn::Max(lefts, all(0)),
              all(std::max<int64_t>(top - down.padding, 0) * across.inputs));
  for (int64_t y = top; y < top + down.window; ++y) {
    for (int64_t x = 0; x < across.window; ++x) {
      const auto values =
          plane.load((y * plane.width) + left + x, across.stride);
      const auto wins = hn::Or(hn::Gt(values, best), hn::IsNaN(values));
      best = hn::IfThenElse(wins, values, best);
      place = hn::IfThenElse(
          hn::RebindMask(kIntegers, wins),
          hn::Add(lefts, all(((y - down.padding) * across.inputs) + x)), place);
    }
  }

  const int64_t count = std::min(across.outputs - column, kLanes);
  hn::StoreN(best, kFloats, output, count);
  hn::StoreN(hn::PromoteLowerTo(kLongs, place), kLongs, pixels, count);
  if (count > kLanes / 2) {
    hn::StoreN(hn::PromoteUpperTo(kLongs, place), kLongs, pixels + (kLanes / 2),
               count - (kLanes / 2));
  }
}

}  // namespace

void max_pool_planes_here(const PoolShape shape, const float* input,
                          float* output, int64_t* pixels) {
  const auto& [down, across, channels] = shape;
  const int64_t area = down.inputs * across.inputs;
  const int64_t width = across.inputs + (2 * across.padding);
  std::vector<float> padded;
  if (down.padding > 0 || across.padding > 0) {
    padded.resize((down.inputs + (2 * down.padding)) * width, kLowest);
  }

  for (int64_t channel = 0; channel < channels; ++channel, input += area) {
    Plane plane{input, width, (channels - channel) * area};
    if (!padded.empty()) {
      for (int64_t row = 0; row < down.inputs; ++row) {
        std::copy_n(input + (row * across.inputs), across.inputs,
                    &padded[((row + down.padding) * width) + across.padding]);
      }
      plane = {padded.data(), width, std::ssize(padded)};
    }

    for (int64_t row = 0; row < down.outputs; ++row) {
      for (int64_t column = 0; column < across.outputs; column += kLanes) {
        pool_windows(shape, plane, row, column, output + column,
                     pixels + column);
      }
      output += across.outputs;
      pixels += across.outputs;
    }
  }
}

}  // namespace levin::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace levin::detail {

HWY_EXPORT(max_pool_planes_here);

void max_pool_planes(const PoolShape& shape, const float* input, float* output,
                     int64_t* pixels) {
  HWY_DYNAMIC_DISPATCH(max_pool_planes_here)(shape, input, output, pixels);
}

void max_pool_planes_backward(const PoolShape& shape,
                              const float* output_gradient,
                              const int64_t* pixels, float* input_gradient) {
  const int64_t inputs = shape.down.inputs * shape.across.inputs;
  const int64_t outputs = shape.down.outputs * shape.across.outputs;
  for (int64_t channel = 0; channel < shape.channels; ++channel) {
    float* plane = input_gradient + (channel * inputs);
    std::fill_n(plane, inputs, 0.0F);
    for (int64_t i = channel * outputs; i < (channel + 1) * outputs; ++i) {
      if (pixels[i] >= 0 && pixels[i] < inputs) {
        plane[pixels[i]] += output_gradient[i];
      }
    }
  }
}

}  // namespace levin::detail
#endif
