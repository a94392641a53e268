#include <algorithm>
#include <atomic>

#include <ATen/Parallel.h>
#include <ATen/ceil_div.h>
#include <ATen/ops/empty.h>

#include <levin/runtime/loops/small_product.h>
#include <levin/runtime/loops/winograd.h>
#include <levin/runtime/relayout.h>
#include <levin/runtime/winograd_convolution.h>
#include <levin/support/threads.h>

namespace levin::detail::winograd {
namespace {

constexpr auto kChannelsLast = at::MemoryFormat::ChannelsLast;

/// The transformed filters lie in panels of this many columns, which a product
/// reads in order.
constexpr int64_t kPanelWidth = 64;

/// The transforms magnify rounding errors. Sums that start afresh this often
/// make up for that.
constexpr int64_t kTermsInSum = 64;

Images images_of(const at::Tensor& channels_last) {
  return {.data = channels_last.data_ptr<float>(),
          .samples = channels_last.size(0),
          .height = channels_last.size(2),
          .width = channels_last.size(3),
          .channels = channels_last.size(1)};
}

/// Room for `count` sets of matrices. Without the gaps, their rows would fall
/// into few sets of the cache.
class Workspace {
 public:
  Workspace(int64_t count, int64_t rows, int64_t columns)
      : row_stride_(columns > kPanelWidth ? columns + kChannelStep : columns),
        memory_(at::empty({count, kPlaces, (rows * row_stride_) + kChannelStep},
                          at::kFloat)),
        data_(memory_.data_ptr<float>()) {}

  Transformed operator[](int64_t index) const {
    return {.data = data_ + (index * memory_.stride(0)),
            .place_stride = memory_.stride(1),
            .row_stride = row_stride_};
  }

 private:
  int64_t row_stride_;
  at::Tensor memory_;
  float* data_;
};

/// `filters` is [inputs, 3, 3, outputs].
Workspace transformed_panels(const at::Tensor& filters, bool flips) {
  const int64_t rows = filters.size(0);
  const int64_t channels = filters.size(3);
  auto* data = filters.data_ptr<float>();

  Workspace panels(at::ceil_div(channels, kPanelWidth), rows, kPanelWidth);
  in_parts(rows, at::get_num_threads(), [&](int64_t begin, int64_t end) {
    for (int64_t first = 0; first < channels; first += kPanelWidth) {
      transform_filters({.data = data + (begin * 9 * channels) + first,
                         .rows = end - begin,
                         .channels = channels,
                         .columns = std::min(kPanelWidth, channels - first)},
                        flips, panels[first / kPanelWidth].from(begin, 0));
    }
  });
  return panels;
}

void multiply_in_short_sums(const Product& whole) {
  Product part = whole;
  for (int64_t first = 0; first < whole.inner; first += kTermsInSum) {
    part.inner = std::min(kTermsInSum, whole.inner - first);
    part.left = whole.left.from(0, first);
    part.right = whole.right.from(first, 0);
    multiply(part);
    part.addend = part.result;
  }
}

void multiply_by_panels(const Transformed& patches, const Workspace& panels,
                        const Transformed& sums, int64_t tiles, int64_t inputs,
                        int64_t outputs) {
  for (int64_t place = 0; place < kPlaces; ++place) {
    for (int64_t first = 0; first < outputs; first += kPanelWidth) {
      multiply_in_short_sums({.rows = tiles,
                              .inner = inputs,
                              .columns = std::min(kPanelWidth, outputs - first),
                              .left = patches.at(place),
                              .right = panels[first / kPanelWidth].at(place),
                              .addend = {},
                              .result = sums.from(0, first).at(place)});
    }
  }
}

at::Tensor apply_filters(const at::Tensor& input, const at::Tensor& filters,
                         bool flips, const float* bias, int64_t padding) {
  const Workspace panels = transformed_panels(filters, flips);
  const at::Tensor dense = in_layout(input, kChannelsLast);
  const Images from = images_of(dense);
  const int64_t growth = (2 * padding) - 2;
  at::Tensor output = at::empty({from.samples, filters.size(3),
                                 from.height + growth, from.width + growth},
                                at::kFloat, kChannelsLast);
  const Images to = images_of(output);

  // A block of tiles stays in the cache. It is larger if the filters do not, so
  // that they are read less often.
  constexpr int64_t kFiltersInCache = 16'384;
  const int64_t block = from.channels * to.channels > kFiltersInCache ? 96 : 24;
  const Tiling tiling = Tiling::of(to);
  const int64_t tiles = to.samples * tiling.down * tiling.across;
  const int64_t threads = at::get_num_threads();
  const Workspace patches(threads, block, from.channels);
  const Workspace sums(threads, block, to.channels);

  // A block has the same bits on any thread, so a free thread takes the next.
  const int64_t step =
      at::ceil_div(tiles, threads * at::ceil_div(tiles, threads * block));
  std::atomic<int64_t> next = 0;
  const auto work = [&](int64_t thread) {
    for (int64_t first = next.fetch_add(step); first < tiles;
         first = next.fetch_add(step)) {
      const TileRange range{tiling, first, std::min(step, tiles - first)};
      transform_inputs(from, padding, range, patches[thread]);
      multiply_by_panels(patches[thread], panels, sums[thread], range.count,
                         from.channels, to.channels);
      restore_outputs(sums[thread], bias, range, to);
    }
  };
  in_parts(threads, threads,
           [&](int64_t thread, int64_t /*end*/) { work(thread); });
  return output;
}

}  // namespace

at::Tensor convolve(const at::Tensor& input, const at::Tensor& weight,
                    const at::Tensor& bias, int64_t padding) {
  const at::Tensor dense_bias = bias.defined() ? bias.contiguous() : bias;
  const int64_t outputs = weight.size(0);
  const at::Tensor rows =
      in_layout(weight, at::MemoryFormat::Contiguous).view({1, outputs, -1});
  return apply_filters(
      input, transposed_copy(rows).view({-1, 3, 3, outputs}), /*flips=*/false,
      bias.defined() ? dense_bias.const_data_ptr<float>() : nullptr, padding);
}

at::Tensor input_gradient(const at::Tensor& gradient, const at::Tensor& weight,
                          int64_t padding) {
  return apply_filters(gradient,
                       in_layout(weight, kChannelsLast).permute({0, 2, 3, 1}),
                       /*flips=*/true, nullptr, 2 - padding);
}

at::Tensor weight_gradient(const at::Tensor& gradient, const at::Tensor& input,
                           int64_t padding) {
  constexpr int64_t kBlock = 192;
  const at::Tensor dense_gradient = in_layout(gradient, kChannelsLast);
  const at::Tensor dense_input = in_layout(input, kChannelsLast);
  const Images outputs = images_of(dense_gradient);
  const Images inputs = images_of(dense_input);

  const Tiling tiling = Tiling::of(outputs);
  const int64_t tiles = outputs.samples * tiling.down * tiling.across;
  const int64_t threads = at::get_num_threads();
  const Workspace patches(1, kBlock, inputs.channels);
  const Workspace slopes(1, kBlock, outputs.channels);
  const Workspace sums(1, outputs.channels, inputs.channels);

  for (int64_t first = 0; first < tiles; first += kBlock) {
    const int64_t count = std::min(kBlock, tiles - first);
    in_parts(count, threads, [&](int64_t begin, int64_t end) {
      const TileRange range{tiling, first + begin, end - begin};
      transform_inputs(inputs, padding, range, patches[0].from(begin, 0));
      transform_gradients(outputs, range, slopes[0].from(begin, 0));
    });

    // The threads share the rows of all the places' sums.
    in_parts(
        kPlaces * outputs.channels, threads, [&](int64_t begin, int64_t end) {
          while (begin < end) {
            const int64_t place = begin / outputs.channels;
            const int64_t row = begin % outputs.channels;
            const int64_t rows = std::min(outputs.channels - row, end - begin);
            const Matrix sum = sums[0].at(place).from(row, 0);
            multiply({.rows = rows,
                      .inner = count,
                      .columns = inputs.channels,
                      .left = slopes[0].at(place).transposed().from(row, 0),
                      .right = patches[0].at(place),
                      .addend = first == 0 ? Matrix{} : sum,
                      .result = sum});
            begin += rows;
          }
        });
  }

  at::Tensor result = at::empty({outputs.channels, inputs.channels, 3, 3},
                                at::kFloat, kChannelsLast);
  auto* data = result.data_ptr<float>();
  in_parts(outputs.channels, threads, [&](int64_t begin, int64_t end) {
    restore_filters(sums[0].from(begin, 0),
                    {.data = data + (begin * 9 * inputs.channels),
                     .rows = end - begin,
                     .channels = inputs.channels,
                     .columns = inputs.channels});
  });
  return result;
}

}  // namespace levin::detail::winograd
