#include <algorithm>
#include <array>

#include <levin/runtime/loops/targets.h>
#include <levin/runtime/loops/winograd.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "levin/runtime/loops/winograd.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include <hwy/highway.h>

#include <levin/runtime/loops/floats.h>

HWY_BEFORE_NAMESPACE();
namespace levin::detail::winograd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using detail::HWY_NAMESPACE::kFloats;
using detail::HWY_NAMESPACE::kLanes;
using detail::HWY_NAMESPACE::V;

template <size_t kSize>
using Line = std::array<V, kSize>;

HWY_INLINE V half(V x) {
  return hn::Mul(x, hn::Set(kFloats, 0.5F));
}

HWY_INLINE Line<4> times_b_transposed(const Line<4>& d) {
  return {hn::Sub(d[0], d[2]), hn::Add(d[1], d[2]), hn::Sub(d[2], d[1]),
          hn::Sub(d[1], d[3])};
}

HWY_INLINE Line<2> times_a_transposed(const Line<4>& m) {
  return {hn::Add(m[0], hn::Add(m[1], m[2])),
          hn::Sub(hn::Sub(m[1], m[2]), m[3])};
}

HWY_INLINE Line<4> times_a(const Line<2>& y) {
  return {y[0], hn::Add(y[0], y[1]), hn::Sub(y[0], y[1]), hn::Neg(y[1])};
}

HWY_INLINE Line<4> times_g(const Line<3>& g) {
  const V ends = hn::Add(g[0], g[2]);
  return {g[0], half(hn::Add(ends, g[1])), half(hn::Sub(ends, g[1])), g[2]};
}

HWY_INLINE Line<3> times_g_transposed(const Line<4>& m) {
  const V mean = half(hn::Add(m[1], m[2]));
  return {hn::Add(m[0], mean), half(hn::Sub(m[1], m[2])), hn::Add(mean, m[3])};
}

/// Where each element of a square has its channels. Null stands for zeros.
template <size_t kSize>
using Places = std::array<std::array<float*, kSize>, kSize>;

/// to = M from M' + addend, where kTimes multiplies by M.
template <auto kTimes, size_t kFrom, size_t kTo>
HWY_INLINE void transform(const Places<kFrom>& from, const Places<kTo>& to,
                          int64_t channels, const float* addend = nullptr) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    std::array<Line<kTo>, kFrom> rows;
    HWY_UNROLL(4)
    for (size_t i = 0; i < kFrom; ++i) {
      Line<kFrom> row;
      HWY_UNROLL(4)
      for (size_t j = 0; j < kFrom; ++j) {
        row[j] = from[i][j] == nullptr
                     ? hn::Zero(kFloats)
                     : hn::LoadU(kFloats, from[i][j] + channel);
      }
      rows[i] = kTimes(row);
    }

    HWY_UNROLL(4)
    for (size_t j = 0; j < kTo; ++j) {
      Line<kFrom> column;
      HWY_UNROLL(4)
      for (size_t i = 0; i < kFrom; ++i) {
        column[i] = rows[i][j];
      }

      const Line<kTo> result = kTimes(column);
      HWY_UNROLL(4)
      for (size_t i = 0; i < kTo; ++i) {
        if (to[i][j] != nullptr) {
          hn::StoreU(
              addend == nullptr
                  ? result[i]
                  : hn::Add(result[i], hn::LoadU(kFloats, addend + channel)),
              kFloats, to[i][j] + channel);
        }
      }
    }
  }
}

template <size_t kSize>
Places<kSize> pixels_of(const Images& images, const Tiling& tiling,
                        int64_t tile, int64_t padding) {
  const int64_t sample = tile / (tiling.down * tiling.across);
  const int64_t top = (2 * (tile / tiling.across % tiling.down)) - padding;
  const int64_t left = (2 * (tile % tiling.across)) - padding;

  Places<kSize> places{};
  for (int64_t y = std::max<int64_t>(top, 0);
       y < std::min(top + int64_t{kSize}, images.height); ++y) {
    for (int64_t x = std::max<int64_t>(left, 0);
         x < std::min(left + int64_t{kSize}, images.width); ++x) {
      const int64_t pixel = (((sample * images.height) + y) * images.width) + x;
      places[y - top][x - left] = images.data + (pixel * images.channels);
    }
  }
  return places;
}

Places<4> row_of(const Transformed& matrices, int64_t row) {
  Places<4> places;
  for (int64_t place = 0; place < kPlaces; ++place) {
    places[place / 4][place % 4] = matrices.at(place).from(row, 0).data;
  }
  return places;
}

Places<3> taps_of(const Filters& filters, int64_t row, bool flips) {
  Places<3> places;
  for (int64_t tap = 0; tap < 9; ++tap) {
    places[tap / 3][tap % 3] =
        filters.data +
        (((row * 9) + (flips ? 8 - tap : tap)) * filters.channels);
  }
  return places;
}

}  // namespace

void transform_inputs_here(const Images& inputs, int64_t padding,
                           const TileRange& tiles, const Transformed& to) {
  for (int64_t i = 0; i < tiles.count; ++i) {
    transform<times_b_transposed>(
        pixels_of<4>(inputs, tiles.tiling, tiles.first + i, padding),
        row_of(to, i), inputs.channels);
  }
}

void restore_outputs_here(const Transformed& from, const float* bias,
                          const TileRange& tiles, const Images& outputs) {
  for (int64_t i = 0; i < tiles.count; ++i) {
    transform<times_a_transposed>(
        row_of(from, i),
        pixels_of<2>(outputs, tiles.tiling, tiles.first + i, 0),
        outputs.channels, bias);
  }
}

void transform_gradients_here(const Images& gradients, const TileRange& tiles,
                              const Transformed& to) {
  for (int64_t i = 0; i < tiles.count; ++i) {
    transform<times_a>(
        pixels_of<2>(gradients, tiles.tiling, tiles.first + i, 0),
        row_of(to, i), gradients.channels);
  }
}

void transform_filters_here(const Filters& filters, bool flips,
                            const Transformed& to) {
  for (int64_t row = 0; row < filters.rows; ++row) {
    transform<times_g>(taps_of(filters, row, flips), row_of(to, row),
                       filters.columns);
  }
}

void restore_filters_here(const Transformed& from, const Filters& filters) {
  for (int64_t row = 0; row < filters.rows; ++row) {
    transform<times_g_transposed>(
        row_of(from, row), taps_of(filters, row, false), filters.columns);
  }
}

}  // namespace levin::detail::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace levin::detail::winograd {

HWY_EXPORT(transform_inputs_here);
HWY_EXPORT(restore_outputs_here);
HWY_EXPORT(transform_gradients_here);
HWY_EXPORT(transform_filters_here);
HWY_EXPORT(restore_filters_here);

void transform_inputs(const Images& inputs, int64_t padding,
                      const TileRange& tiles, const Transformed& to) {
  HWY_DYNAMIC_DISPATCH(transform_inputs_here)(inputs, padding, tiles, to);
}

void restore_outputs(const Transformed& from, const float* bias,
                     const TileRange& tiles, const Images& outputs) {
  HWY_DYNAMIC_DISPATCH(restore_outputs_here)(from, bias, tiles, outputs);
}

void transform_gradients(const Images& gradients, const TileRange& tiles,
                         const Transformed& to) {
  HWY_DYNAMIC_DISPATCH(transform_gradients_here)(gradients, tiles, to);
}

void transform_filters(const Filters& filters, bool flips,
                       const Transformed& to) {
  HWY_DYNAMIC_DISPATCH(transform_filters_here)(filters, flips, to);
}

void restore_filters(const Transformed& from, const Filters& filters) {
  HWY_DYNAMIC_DISPATCH(restore_filters_here)(from, filters);
}

}  // namespace levin::detail::winograd
#endif
