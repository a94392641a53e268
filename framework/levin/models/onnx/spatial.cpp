// Convolutions, pooling and resizing, on [batch, channels, ...].
#include <numeric>

#include <ATen/ops/_upsample_nearest_exact1d.h>
#include <ATen/ops/adaptive_avg_pool1d.h>
#include <ATen/ops/affine_grid_generator.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/im2col.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/upsample_nearest1d.h>

#include <levin/models/onnx/call.h>

namespace levin::detail::onnx {
namespace {

/// The sizes after the batch and the channels.
Integers spatial_sizes(const Sizes& sizes, size_t count) {
  if (sizes.size() != count + 2) {
    throw Untranslatable{"on an input without a batch dimension"};
  }

  Integers spatial;
  for (size_t dim = 2; dim < sizes.size(); ++dim) {
    spatial.push_back(sizes[dim].fixed());
  }
  return spatial;
}

/// One number may stand for all dimensions.
Integers per_dimension(const Call::Argument& argument, size_t count) {
  Integers values = argument.is_given() ? argument.integers() : Integers{1};
  return values.size() == 1 ? Integers(count, values.front()) : values;
}

Integers on_both_sides(Integers before, const Integers& after) {
  before.insert(before.end(), after.begin(), after.end());
  return before;
}

Wire convolution(const Call& call) {
  const size_t count = call.sizes().size() - 2;
  const Integers padding = per_dimension(call["padding"], count);
  std::vector<Attribute> attributes = {
      {"kernel_shape", spatial_sizes(call["weight"].sizes(), count)},
      {"strides", per_dimension(call["stride"], count)},
      {"dilations", per_dimension(call["dilation"], count)},
      {"pads", on_both_sides(padding, padding)},
      {"group", call["groups"].integer()}};

  const bool is_transposed = call["transposed"].flag();
  if (is_transposed) {
    const Integers further = per_dimension(call["output_padding"], count);
    if (!std::ranges::equal(further, per_dimension(call["stride"], count),
                            std::less())) {
      throw Untranslatable{"with an output_padding that reaches its stride"};
    }
    attributes.push_back({"output_padding", further});
  }

  std::vector<Wire> inputs = {call.at(0).wire(), call["weight"].wire()};
  if (call["bias"].is_given()) {
    inputs.push_back(call["bias"].wire());
  }
  return call.graph(is_transposed ? "ConvTranspose" : "Conv", inputs,
                    attributes);
}

struct Window {
  Integers kernel;
  Integers strides;
  Integers dilations;
  Integers padding;

  /// The further padding at the end that ceil_mode amounts to. Engines disagree
  /// about ONNX's own ceil_mode.
  Integers overhang{};

  Window(const Call& call, size_t count)
      : kernel(per_dimension(call["kernel_size"], count)),
        strides(per_dimension(call["stride"], count)),
        dilations(per_dimension(call["dilation"], count)),
        padding(per_dimension(call["padding"], count)) {
    strides = strides.empty() ? kernel : strides;
    const Integers from = spatial_sizes(call.at(0).sizes(), count);
    const Integers to = spatial_sizes(call.sizes(), count);
    for (size_t i = 0; i < count; ++i) {
      const int64_t reach =
          ((to[i] - 1) * strides[i]) + (dilations[i] * (kernel[i] - 1)) + 1;
      overhang.push_back(
          std::max<int64_t>(reach - from[i] - (2 * padding[i]), 0));
    }
  }

  Integers pads() const {
    Integers after = overhang;
    std::ranges::transform(after, padding, after.begin(), std::plus());
    return on_both_sides(padding, after);
  }
};

Wire padded_spatially(const Call& call, const Wire& x, const Integers& before,
                      const Integers& after, double value) {
  const Integers pads = on_both_sides(on_both_sides({0, 0}, before),
                                      on_both_sides({0, 0}, after));
  return call.graph("Pad", {x, call.graph.integers(pads), call.number(value)});
}

Translation max_pool(size_t count) {
  return [count](const Call& call) {
    Window window(call, count);
    Wire x = call.at(0).wire();

    // ONNX Runtime would join a Pad to the pooling, which then ignores the
    // zeros.
    if (call.graph.is_result_of("Pad", x)) {
      x = call.graph("Max", {x, x});
    }

    // It also refuses pads as wide as the kernel, which a dilation can cause.
    const Integers pads = window.pads();
    if (!std::ranges::equal(pads, on_both_sides(window.kernel, window.kernel),
                            std::less())) {
      const Integers before(pads.begin(), pads.begin() + count);
      const Integers after(pads.begin() + count, pads.end());
      x = padded_spatially(call, x, before, after, -INFINITY);
      window.padding = window.overhang = Integers(count, 0);
    }
    return call.graph("MaxPool", {x},
                      {{"kernel_shape", window.kernel},
                       {"strides", window.strides},
                       {"dilations", window.dilations},
                       {"pads", window.pads()}});
  };
}

/// The overhang never counts, so padding that does count becomes real zeros.
Translation average_pool(size_t count) {
  return [count](const Call& call) {
    if (call["divisor_override"].is_given()) {
      throw Untranslatable{"with divisor_override"};
    }

    Window window(call, count);
    Wire x = call.at(0).wire();
    if (call["count_include_pad"].flag() &&
        window.padding != Integers(count, 0)) {
      x = padded_spatially(call, x, window.padding, window.padding, 0);
      window.padding.assign(count, 0);
    }
    return call.graph("AveragePool", {x},
                      {{"kernel_shape", window.kernel},
                       {"strides", window.strides},
                       {"pads", window.pads()}});
  };
}

/// Empty unless each size of `large` is a multiple of that of `small`.
Integers whole_ratios(const Integers& large, const Integers& small) {
  Integers ratios;
  for (size_t i = 0; i < large.size(); ++i) {
    if (large[i] % small[i] != 0) {
      return {};
    }
    ratios.push_back(large[i] / small[i]);
  }
  return ratios;
}

/// Windows of uneven sizes are a product with a matrix, along each dimension.
Wire averaged_by_matrices(const Call& call, const Integers& from,
                          const Integers& to) {
  Graph& graph = call.graph;
  Wire x = call.at(0).wire();
  for (size_t i = 0; i < from.size(); ++i) {
    Integers swap(from.size() + 2);
    std::iota(swap.begin(), swap.end(), 0);
    std::swap(swap[i + 2], swap.back());

    const at::Tensor matrix =
        at::adaptive_avg_pool1d(at::eye(from[i], call.type()), to[i]);
    x = graph.transpose(
        graph("MatMul", {graph.transpose(x, swap), graph.constant(matrix)}),
        swap);
  }
  return x;
}

Translation adaptive_pool(const std::string& op, size_t count) {
  return [=](const Call& call) {
    const Integers from = spatial_sizes(call.at(0).sizes(), count);
    const Integers to = spatial_sizes(call.sizes(), count);
    if (const Integers kernel = whole_ratios(from, to); !kernel.empty()) {
      return call.graph(op, {call.at(0).wire()},
                        {{"kernel_shape", kernel}, {"strides", kernel}});
    }
    if (op == "MaxPool") {
      throw Untranslatable{"with windows of uneven sizes"};
    }
    return averaged_by_matrices(call, from, to);
  };
}

/// The scale factors follow the other arguments, and are None if sizes were
/// given.
std::optional<double> scale_factor(const Call& call, size_t dimension) {
  const auto factor =
      call.at((call["align_corners"].is_given() ? 3 : 2) + dimension);
  return factor.is_given() ? std::optional(factor.number()) : std::nullopt;
}

/// Engines round a place between two pixels in their own ways. So unless each
/// pixel is simply repeated, LibTorch is asked which pixels it takes.
Translation nearest_resize(size_t count, bool is_exact) {
  return [=](const Call& call) {
    Graph& graph = call.graph;
    const Integers from = spatial_sizes(call.at(0).sizes(), count);
    const Integers to = spatial_sizes(call.sizes(), count);
    const Integers ratios = whole_ratios(to, from);

    bool repeats = !ratios.empty();
    Wire gathered = call.at(0).wire();
    for (size_t i = 0; i < count; ++i) {
      const at::Tensor row = at::arange(from[i], at::kFloat).view({1, 1, -1});
      const at::Tensor taken =
          (is_exact ? at::_upsample_nearest_exact1d(row, to[i],
                                                    scale_factor(call, i))
                    : at::upsample_nearest1d(row, to[i], scale_factor(call, i)))
              .flatten();
      repeats = repeats && taken.equal(row.repeat_interleave(ratios[i]));
      gathered =
          graph("Gather", {gathered, graph.constant(taken.to(at::kLong))},
                {{"axis", static_cast<int64_t>(i) + 2}});
    }
    if (!repeats) {
      return gathered;
    }

    const at::Tensor scales =
        at::tensor(on_both_sides({1, 1}, ratios), at::kLong);
    return graph(
        "Resize",
        {call.at(0).wire(), Wire(), graph.constant(scales.to(at::kFloat))},
        {{"mode", "nearest"},
         {"coordinate_transformation_mode", "asymmetric"},
         {"nearest_mode", "floor"}});
  };
}

Translation smooth_resize(const char* mode, size_t count) {
  return [=](const Call& call) {
    Graph& graph = call.graph;
    const bool aligns_corners = call["align_corners"].flag();
    const std::vector<Attribute> attributes = {
        {"mode", mode},
        {"coordinate_transformation_mode",
         aligns_corners ? "align_corners" : "half_pixel"}};
    if (aligns_corners || !scale_factor(call, 0)) {
      return graph(
          "Resize",
          {call.at(0).wire(), Wire(), Wire(), graph.sizes(call.sizes())},
          attributes);
    }

    // A given factor places the pixels, even where the size is rounded down.
    const Integers from = spatial_sizes(call.at(0).sizes(), count);
    const Integers to = spatial_sizes(call.sizes(), count);
    std::vector<float> scales = {1, 1};
    for (size_t i = 0; i < count; ++i) {
      float scale = static_cast<float>(scale_factor(call, i).value());
      while (static_cast<int64_t>(scale * static_cast<float>(from[i])) <
             to[i]) {
        scale = std::nextafter(scale, INFINITY);
      }
      scales.push_back(scale);
    }
    return graph("Resize",
                 {call.at(0).wire(), Wire(),
                  graph.constant(at::tensor(scales, at::kFloat))},
                 attributes);
  };
}

/// Splits the input into `parts`, reorders those, and joins them into the
/// result.
Wire rearranged(const Call& call, const Sizes& parts, const Integers& order) {
  Graph& graph = call.graph;
  return graph.reshape(
      graph.transpose(graph.reshape(call.at(0).wire(), parts), order),
      call.sizes());
}

Wire pixel_shuffle(const Call& call) {
  const Sizes sizes = call.at(0).sizes();
  const int64_t factor = call.at(1).integer();
  const Size plane = sizes.end()[-2] * sizes.back() * factor * factor;
  return rearranged(call,
                    {product_of(sizes) / plane, factor, factor, sizes.end()[-2],
                     sizes.back()},
                    {0, 3, 1, 4, 2});
}

Wire pixel_unshuffle(const Call& call) {
  const Sizes sizes = call.sizes();
  const int64_t factor = call.at(1).integer();
  const Size plane = sizes.end()[-2] * sizes.back() * factor * factor;
  return rearranged(call,
                    {product_of(sizes) / plane, sizes.end()[-2], factor,
                     sizes.back(), factor},
                    {0, 2, 4, 1, 3});
}

/// LibTorch is asked which pixels it takes. The number 0 stands for padding.
Wire unfolded(const Call& call) {
  Graph& graph = call.graph;
  const Sizes sizes = call.at(0).sizes();
  const Integers plane = spatial_sizes(sizes, 2);
  const int64_t pixels = plane[0] * plane[1];
  const at::Tensor taken = at::im2col(
      at::arange(1, pixels + 1, at::kDouble).view({1, plane[0], plane[1]}),
      call["kernel_size"].integers(), call["dilation"].integers(),
      call["padding"].integers(), call["stride"].integers());

  const Wire rows = padded_spatially(
      call, graph.reshape(call.at(0).wire(), {sizes[0], sizes[1], pixels}), {1},
      {0}, 0);
  return graph.reshape(
      graph("Gather", {rows, graph.constant(taken.to(at::kLong))},
            {{"axis", 2}}),
      call.sizes());
}

/// Applies each sample's matrix to the grid that the identity gives.
Wire affine_grid(const Call& call) {
  Graph& graph = call.graph;
  const Sizes sizes = call.sizes();
  const int64_t count = std::ssize(sizes) - 2;

  Integers image = {1, 1};
  for (int64_t dim = 1; dim <= count; ++dim) {
    image.push_back(sizes[dim].fixed());
  }
  const at::Tensor points =
      at::affine_grid_generator(
          at::eye(count, count + 1, call.type()).unsqueeze(0), image,
          call["align_corners"].flag())
          .reshape({-1, count});
  const Wire homogeneous =
      graph.constant(at::constant_pad_nd(points, {0, 1}, 1));
  return graph.reshape(
      graph("MatMul",
            {homogeneous, graph.transpose(call["theta"].wire(), {0, 2, 1})}),
      sizes);
}

Wire grid_sample(const Call& call) {
  constexpr std::array kModes = {"bilinear", "nearest", "bicubic"};
  constexpr std::array kPaddings = {"zeros", "border", "reflection"};
  return call.graph(
      "GridSample", {call.at(0).wire(), call["grid"].wire()},
      {{"mode", kModes.at(call["interpolation_mode"].integer())},
       {"padding_mode", kPaddings.at(call["padding_mode"].integer())},
       {"align_corners", call["align_corners"].flag() ? 1 : 0}});
}

}  // namespace

Translations spatial_translations() {
  return {{"convolution", convolution},
          {"_convolution", convolution},
          {"max_pool2d_with_indices", max_pool(2)},
          {"max_pool3d_with_indices", max_pool(3)},
          {"avg_pool2d", average_pool(2)},
          {"avg_pool3d", average_pool(3)},
          {"_adaptive_avg_pool2d", adaptive_pool("AveragePool", 2)},
          {"_adaptive_avg_pool3d", adaptive_pool("AveragePool", 3)},
          {"adaptive_max_pool2d", adaptive_pool("MaxPool", 2)},
          {"adaptive_max_pool3d", adaptive_pool("MaxPool", 3)},
          {"upsample_nearest1d", nearest_resize(1, false)},
          {"upsample_nearest2d", nearest_resize(2, false)},
          {"upsample_nearest3d", nearest_resize(3, false)},
          {"_upsample_nearest_exact1d", nearest_resize(1, true)},
          {"_upsample_nearest_exact2d", nearest_resize(2, true)},
          {"_upsample_nearest_exact3d", nearest_resize(3, true)},
          {"upsample_linear1d", smooth_resize("linear", 1)},
          {"upsample_bilinear2d", smooth_resize("linear", 2)},
          {"upsample_trilinear3d", smooth_resize("linear", 3)},
          {"upsample_bicubic2d", smooth_resize("cubic", 2)},
          {"pixel_shuffle", pixel_shuffle},
          {"pixel_unshuffle", pixel_unshuffle},
          {"im2col", unfolded},
          {"affine_grid_generator", affine_grid},
          {"grid_sampler_2d", grid_sample}};
}

}  // namespace levin::detail::onnx
