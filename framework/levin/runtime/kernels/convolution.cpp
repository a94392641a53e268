// Sends a convolution to Winograd's algorithm where that is faster than the
// stock kernel, and as accurate.
#include <algorithm>

#include <ATen/Parallel.h>
#include <ATen/ops/convolution_backward_ops.h>
#include <ATen/ops/convolution_ops.h>

#include <levin/runtime/kernels/add_routine.h>
#include <levin/runtime/loops/all_finite.h>
#include <levin/runtime/loops/winograd.h>
#include <levin/runtime/relayout.h>
#include <levin/runtime/winograd_convolution.h>

namespace levin::detail {
namespace {

using at::Tensor;
using c10::DispatchKeySet;
using c10::SymIntArrayRef;

/// With fewer of these, the transforms cost more than the products save. The
/// stock backward pass is the slower one, so it is beaten sooner.
constexpr int64_t kFewestChannels = 64;
constexpr int64_t kForwardPixelsPerThread = 512;
constexpr int64_t kBackwardPixelsPerThread = 192;

/// In the stock kernel a product with a zero adds no error, but the transforms
/// fill the zeros in. Below this share of other products, the error would be
/// more than twice the stock one.
constexpr double kLeastDensity = 0.24;

bool is_all(SymIntArrayRef option, const c10::SymInt& value) {
  return (option.size() == 1 || option.size() == 2) &&
         std::ranges::all_of(
             option, [&](const c10::SymInt& one) { return one == value; });
}

struct Convolution {
  const Tensor& input;
  const Tensor& weight;
  SymIntArrayRef stride, padding, dilation, output_padding;
  bool is_transposed;
  const c10::SymInt& groups;

  /// It is false for any call that the stock kernel should reject.
  bool is_plain_3x3() const {
    return !is_transposed && groups == 1 && is_all(stride, 1) &&
           is_all(dilation, 1) && is_all(output_padding, 0) &&
           (is_all(padding, 0) || is_all(padding, 1)) &&
           is_real_float32(input) && is_real_float32(weight) &&
           input.dim() == 4 && weight.dim() == 4 &&
           weight.sizes().slice(1).equals({input.size(1), 3, 3});
  }

  int64_t pad() const { return padding.front().expect_int(); }

  std::array<int64_t, 4> output_sizes() const {
    const int64_t growth = (2 * pad()) - 2;
    return {input.size(0), weight.size(0), input.size(2) + growth,
            input.size(3) + growth};
  }

  /// The one that the stock kernel gives its results.
  at::MemoryFormat layout() const {
    return input.suggest_memory_format() == at::MemoryFormat::ChannelsLast
               ? at::MemoryFormat::ChannelsLast
               : weight.suggest_memory_format();
  }
};

/// What a fixed sample of a tensor's elements shows.
struct Sample {
  /// The share of elements that are not zero.
  double density;
  /// Their mean is more than twice their standard deviation.
  bool is_offset;
};

Sample sample_of(const Tensor& tensor) {
  constexpr int64_t kSize = 1024;
  constexpr int64_t kLargePrime = 2'654'435'761;
  const Tensor dense =
      tensor.is_non_overlapping_and_dense() ? tensor : tensor.contiguous();
  const auto* values = dense.const_data_ptr<float>();

  double density = 0;
  double mean = 0;
  double mean_square = 0;
  for (int64_t i = 0; i < kSize; ++i) {
    const double value = values[i * kLargePrime % dense.numel()];
    density += value != 0 ? 1.0 / kSize : 0;
    mean += value / kSize;
    mean_square += value * value / kSize;
  }
  return {.density = density,
          .is_offset = mean * mean > 4 * (mean_square - (mean * mean))};
}

bool suits_winograd(DispatchKeySet keys, const Convolution& call,
                    int64_t pixels_per_thread) {
  const Tuning* tuning = tuning_for(keys);
  if (tuning == nullptr || !tuning->options.small_matmul ||
      !call.is_plain_3x3()) {
    return false;
  }

  const auto fills_vectors = [](int64_t channels) {
    return channels >= kFewestChannels &&
           channels % winograd::kChannelStep == 0;
  };
  const auto [samples, channels, height, width] = call.output_sizes();
  const int64_t in_whole_tiles =
      (height + (height % 2)) * (width + (width % 2));

  // A masked or pruned filter must ignore some pixels exactly.
  return fills_vectors(channels) && fills_vectors(call.input.size(1)) &&
         std::min(height, width) > 0 &&
         4 * height * width >= 3 * in_whole_tiles &&
         samples * height * width >=
             pixels_per_thread * at::get_num_threads() &&
         sample_of(call.weight).density == 1;
}

/// Undefined unless it is finite, since the transforms turn an infinity into
/// NaN.
Tensor if_finite(const Tensor& result, at::MemoryFormat layout) {
  const std::span values(result.const_data_ptr<float>(), result.numel());
  return all_finite(values) ? in_layout(result, layout) : Tensor();
}

Tensor tuned_convolution(DispatchKeySet keys, const Tensor& input,
                         const Tensor& given_weight,
                         const std::optional<Tensor>& given_bias,
                         SymIntArrayRef stride, SymIntArrayRef padding,
                         SymIntArrayRef dilation, bool transposed,
                         SymIntArrayRef output_padding, c10::SymInt groups) {
  const Tensor weight = weight_in_tuned_layout(keys, input, given_weight);
  const Tensor bias = given_bias.value_or(Tensor());
  const Convolution call{input,    weight,         stride,     padding,
                         dilation, output_padding, transposed, groups};

  if (suits_winograd(keys, call, kForwardPixelsPerThread) &&
      (!bias.defined() ||
       (is_real_float32(bias) && bias.sizes().equals({weight.size(0)}))) &&
      sample_of(input).density >= kLeastDensity) {
    if (Tensor output = if_finite(
            winograd::convolve(input, weight, bias, call.pad()), call.layout());
        output.defined()) {
      return output;
    }
  }
  return at::_ops::convolution::redispatch(
      stock(keys), input, weight, given_bias, stride, padding, dilation,
      transposed, output_padding, std::move(groups));
}

/// Those of the input, the weight and the bias. What is left to the stock
/// kernel is undefined.
std::array<Tensor, 3> winograd_gradients(const Convolution& call,
                                         const Tensor& gradient,
                                         std::array<bool, 3> wanted) {
  std::array<Tensor, 3> results;
  const double density = sample_of(gradient).density;
  if (density < kLeastDensity) {
    return results;
  }

  const Tensor slopes = in_layout(gradient, at::MemoryFormat::ChannelsLast);
  if (wanted[0]) {
    results[0] =
        if_finite(winograd::input_gradient(slopes, call.weight, call.pad()),
                  call.layout());
  }

  // An offset multiplies the rounding error of the transformed slopes.
  const Sample input = sample_of(call.input);
  if (wanted[1] && !input.is_offset &&
      density * input.density >= kLeastDensity) {
    results[1] =
        if_finite(winograd::weight_gradient(slopes, call.input, call.pad()),
                  call.layout());
  }
  if (wanted[2] && results[1].defined()) {
    results[2] =
        gradient.sum({0, 2, 3}, /*keepdim=*/false, at::kDouble).to(at::kFloat);
  }
  return results;
}

std::tuple<Tensor, Tensor, Tensor> tuned_convolution_backward(
    DispatchKeySet keys, const Tensor& gradient, const Tensor& input,
    const Tensor& given_weight, at::OptionalSymIntArrayRef bias_sizes,
    SymIntArrayRef stride, SymIntArrayRef padding, SymIntArrayRef dilation,
    bool transposed, SymIntArrayRef output_padding, c10::SymInt groups,
    std::array<bool, 3> wanted) {
  const Tensor weight = weight_in_tuned_layout(keys, input, given_weight);
  const Convolution call{input,    weight,         stride,     padding,
                         dilation, output_padding, transposed, groups};

  std::array<Tensor, 3> own;
  if (suits_winograd(keys, call, kBackwardPixelsPerThread) &&
      is_real_float32(gradient) &&
      gradient.sizes().equals(call.output_sizes())) {
    own = winograd_gradients(call, gradient, wanted);
    for (size_t i = 0; i < own.size(); ++i) {
      wanted[i] = wanted[i] && !own[i].defined();
    }
    if (wanted == std::array{false, false, false}) {
      return {own[0], own[1], own[2]};
    }
  }

  const auto rest = at::_ops::convolution_backward::redispatch(
      stock(keys), gradient, input, weight, bias_sizes, stride, padding,
      dilation, transposed, output_padding, std::move(groups), wanted);
  const auto either = [](const Tensor& one, const Tensor& other) {
    return one.defined() ? one : other;
  };
  return {either(own[0], std::get<0>(rest)), either(own[1], std::get<1>(rest)),
          either(own[2], std::get<2>(rest))};
}

}  // namespace

void register_convolutions(torch::Library& above_cpu) {
  above_cpu.impl("convolution", TORCH_FN(tuned_convolution));
  above_cpu.impl("convolution_backward", TORCH_FN(tuned_convolution_backward));
}

}  // namespace levin::detail
