// Max-pooling of images, with the stock kernel's results.
#include <algorithm>
#include <limits>

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/max_pool2d_with_indices_backward_ops.h>
#include <ATen/ops/max_pool2d_with_indices_ops.h>
#include <torch/library.h>

#include <levin/runtime/kernels/kernels.h>
#include <levin/runtime/loops/max_pool.h>
#include <levin/support/threads.h>

namespace levin::detail {
namespace {

using at::IntArrayRef;
using at::Tensor;
using c10::DispatchKeySet;

constexpr auto kChannelsLast = at::MemoryFormat::ChannelsLast;

at::MemoryFormat layout_of(const Tensor& images) {
  return images.is_contiguous() ? at::MemoryFormat::Contiguous : kChannelsLast;
}

/// An option is one number for both axes, or one for each.
std::optional<PoolAxis> pool_axis(const Tensor& images, size_t axis,
                                  IntArrayRef window, IntArrayRef stride,
                                  IntArrayRef padding) {
  const auto pick = [axis](IntArrayRef option) -> int64_t {
    return option.empty() || option.size() > 2 ? -1
                                               : option[axis % option.size()];
  };
  PoolAxis result{.inputs = images.size(2 + static_cast<int64_t>(axis)),
                  .outputs = 0,
                  .window = pick(window),
                  .stride = pick(stride.empty() ? window : stride),
                  .padding = pick(padding)};

  const int64_t room = result.inputs + (2 * result.padding) - result.window;
  if (result.window <= 0 || result.stride <= 0 || result.padding < 0 ||
      result.padding > result.window / 2 || room < 0) {
    return std::nullopt;
  }
  result.outputs = (room / result.stride) + 1;
  return result;
}

/// Returns nullopt for any call that the stock kernel should handle or reject.
std::optional<PoolShape> pool_shape(DispatchKeySet keys, const Tensor& images,
                                    IntArrayRef window, IntArrayRef stride,
                                    IntArrayRef padding, IntArrayRef dilation,
                                    bool ceil_mode) {
  const bool is_plain =
      !ceil_mode && (dilation.equals({1}) || dilation.equals({1, 1}));
  // This kernel gives each thread whole images. With fewer images than threads
  // the stock kernel is better, since it can split one image among them.
  if (tuning_for(keys) == nullptr || !is_plain || images.dim() != 4 ||
      images.scalar_type() != at::kFloat || images.numel() == 0 ||
      images.is_contiguous() == images.is_contiguous(kChannelsLast) ||
      images.size(0) < at::get_num_threads() ||
      images.size(2) * images.size(3) > std::numeric_limits<int32_t>::max()) {
    return std::nullopt;
  }

  const auto down = pool_axis(images, 0, window, stride, padding);
  const auto across = pool_axis(images, 1, window, stride, padding);
  if (!down || !across) {
    return std::nullopt;
  }
  // In the usual layout, a vector holds the windows of one row.
  if (images.is_contiguous() && (across->stride > 2 || across->outputs < 3)) {
    return std::nullopt;
  }
  return PoolShape{*down, *across, images.size(1)};
}

std::array<int64_t, 4> pooled_sizes(const Tensor& images,
                                    const PoolShape& shape) {
  return {images.size(0), shape.channels, shape.down.outputs,
          shape.across.outputs};
}

void for_each_image(const Tensor& images,
                    c10::function_ref<void(int64_t)> work) {
  const int64_t threads =
      std::min<int64_t>(images.numel() / kFewElements, at::get_num_threads());
  in_parts(images.size(0), threads, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      work(image);
    }
  });
}

std::tuple<Tensor, Tensor> tuned_max_pool(
    DispatchKeySet keys, const Tensor& images, IntArrayRef window,
    IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation,
    bool ceil_mode) {
  const auto shape =
      pool_shape(keys, images, window, stride, padding, dilation, ceil_mode);
  if (!shape) {
    return at::_ops::max_pool2d_with_indices::redispatch(
        stock(keys), images, window, stride, padding, dilation, ceil_mode);
  }

  const auto sizes = pooled_sizes(images, *shape);
  const auto pool = images.is_contiguous() ? max_pool_planes : max_pool;
  Tensor maxima = at::empty(sizes, at::kFloat, layout_of(images));
  Tensor indices = at::empty(sizes, at::kLong, layout_of(images));
  const auto* input = images.const_data_ptr<float>();
  auto* output = maxima.data_ptr<float>();
  auto* pixels = indices.data_ptr<int64_t>();

  for_each_image(images, [&](int64_t image) {
    const int64_t start = image * shape->output_size();
    pool(*shape, input + (image * shape->input_size()), output + start,
         pixels + start);
  });
  return {std::move(maxima), std::move(indices)};
}

Tensor tuned_max_pool_backward(DispatchKeySet keys, const Tensor& gradient,
                               const Tensor& images, IntArrayRef window,
                               IntArrayRef stride, IntArrayRef padding,
                               IntArrayRef dilation, bool ceil_mode,
                               const Tensor& indices) {
  const auto shape =
      pool_shape(keys, images, window, stride, padding, dilation, ceil_mode);
  if (!shape || gradient.scalar_type() != at::kFloat ||
      !gradient.sizes().equals(pooled_sizes(images, *shape)) ||
      !indices.sizes().equals(gradient.sizes())) {
    return at::_ops::max_pool2d_with_indices_backward::redispatch(
        stock(keys), gradient, images, window, stride, padding, dilation,
        ceil_mode, indices);
  }

  const auto unpool =
      images.is_contiguous() ? max_pool_planes_backward : max_pool_backward;
  const Tensor dense_gradient = gradient.contiguous(layout_of(images));
  const Tensor dense_indices = indices.contiguous(layout_of(images));
  Tensor result = at::empty(images.sizes(), at::kFloat, layout_of(images));
  const auto* output_gradient = dense_gradient.const_data_ptr<float>();
  const auto* pixels = dense_indices.const_data_ptr<int64_t>();
  auto* input_gradient = result.data_ptr<float>();

  for_each_image(images, [&](int64_t image) {
    const int64_t start = image * shape->output_size();
    unpool(*shape, output_gradient + start, pixels + start,
           input_gradient + (image * shape->input_size()));
  });
  return result;
}

}  // namespace

void register_pooling(torch::Library& above_cpu) {
  above_cpu.impl("max_pool2d_with_indices", TORCH_FN(tuned_max_pool));
  above_cpu.impl("max_pool2d_with_indices_backward",
                 TORCH_FN(tuned_max_pool_backward));
}

}  // namespace levin::detail
