// The transforms of Winograd's F(2x2, 3x3), in the notation of Lavin and Gray's
// "Fast Algorithms for Convolutional Neural Networks". A tile of 2x2 outputs is
//
//   A' [sum over the channels of (G g G') * (B' d B)] A
//
// for a filter g and a patch d of 4x4 inputs. That takes 16 products for each
// pair of channels, where the definition takes 36.
#pragma once

#include <cstdint>

#include <levin/runtime/loops/matrix.h>

namespace levin::detail::winograd {

/// The elements of a transformed tile.
constexpr int64_t kPlaces = 16;

/// Every count of channels is a multiple of this, which is the widest vector.
constexpr int64_t kChannelStep = 16;

/// [samples, height, width, channels], in memory that something else owns.
struct Images {
  float* data;
  int64_t samples, height, width, channels;
};

/// How the outputs of one sample are cut. Tiles are numbered row by row, and
/// sample by sample.
struct Tiling {
  int64_t down, across;

  static Tiling of(const Images& outputs) {
    return {(outputs.height + 1) / 2, (outputs.width + 1) / 2};
  }
};

/// The tiles from `first` on.
struct TileRange {
  Tiling tiling;
  int64_t first, count;
};

/// A matrix for each place, with a column for each channel.
struct Transformed {
  float* data;
  int64_t place_stride, row_stride;

  Matrix at(int64_t place) const {
    return {data + (place * place_stride), row_stride, 1};
  }
  Transformed from(int64_t row, int64_t column) const {
    return {data + (row * row_stride) + column, place_stride, row_stride};
  }
};

/// [rows, 3, 3, channels], of which only the first `columns` channels are
/// meant.
struct Filters {
  float* data;
  int64_t rows, channels, columns;
};

/// B' d B, with a row for each tile.
void transform_inputs(const Images& inputs, int64_t padding,
                      const TileRange& tiles, const Transformed& to);

/// A' m A + bias. The bias may be null.
void restore_outputs(const Transformed& from, const float* bias,
                     const TileRange& tiles, const Images& outputs);

/// A y A', which is the transpose of restore_outputs.
void transform_gradients(const Images& gradients, const TileRange& tiles,
                         const Transformed& to);

/// G g G'. A flipped filter is turned by 180 degrees first.
void transform_filters(const Filters& filters, bool flips,
                       const Transformed& to);

/// G' m G, which is the transpose of transform_filters.
void restore_filters(const Transformed& from, const Filters& filters);

}  // namespace levin::detail::winograd
