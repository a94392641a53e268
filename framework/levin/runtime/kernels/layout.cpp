// Runs convolutions in the channels-last layout.
#include <ATen/InferSize.h>
#include <ATen/TensorUtils.h>
#include <ATen/ops/convolution_backward_ops.h>
#include <ATen/ops/convolution_ops.h>
#include <ATen/ops/view_ops.h>
#include <c10/core/InferenceMode.h>
#include <torch/library.h>

#include <levin/core/error.h>
#include <levin/runtime/kernels/kernels.h>

namespace levin::detail {
namespace {

using at::Tensor;
using c10::DispatchKey;
using c10::DispatchKeySet;
using c10::SymIntArrayRef;

/// The layers that follow are slower on a few channels that do not fill whole
/// vectors and cache lines.
bool suits_channels_last(int64_t channels) {
  return channels == 16 || channels >= 32;
}

/// A channels-last weight makes a convolution, and the layers after it, work
/// in that layout. The copy is made per call, so the parameter itself, its
/// optimizer state and checkpoints keep the layout that the user gave them.
Tensor tuned_weight(DispatchKeySet keys, const Tensor& input,
                    const Tensor& weight) {
  Tuning* tuning = tuning_for(keys);
  // In inference mode view() would bypass tolerant_view, below.
  if (tuning == nullptr || !tuning->options.channels_last || input.dim() != 4 ||
      weight.dim() != 4 || weight.scalar_type() == at::kDouble ||
      !suits_channels_last(weight.size(0)) || weight.numel() > input.numel() ||
      c10::InferenceMode::is_enabled()) {
    return weight;
  }
  tuning->has_changed_layouts = true;
  return weight.to(at::MemoryFormat::ChannelsLast);
}

Tensor tuned_convolution(DispatchKeySet keys, const Tensor& input,
                         const Tensor& weight,
                         const std::optional<Tensor>& bias,
                         SymIntArrayRef stride, SymIntArrayRef padding,
                         SymIntArrayRef dilation, bool transposed,
                         SymIntArrayRef output_padding, c10::SymInt groups) {
  return at::_ops::convolution::redispatch(
      stock(keys), input, tuned_weight(keys, input, weight), bias, stride,
      padding, dilation, transposed, output_padding, std::move(groups));
}

std::tuple<Tensor, Tensor, Tensor> tuned_convolution_backward(
    DispatchKeySet keys, const Tensor& gradient, const Tensor& input,
    const Tensor& weight, at::OptionalSymIntArrayRef bias_sizes,
    SymIntArrayRef stride, SymIntArrayRef padding, SymIntArrayRef dilation,
    bool transposed, SymIntArrayRef output_padding, c10::SymInt groups,
    std::array<bool, 3> wanted) {
  return at::_ops::convolution_backward::redispatch(
      stock(keys), gradient, input, tuned_weight(keys, input, weight),
      bias_sizes, stride, padding, dilation, transposed, output_padding,
      std::move(groups), wanted);
}

/// A write to a copy misses the tensor that the model takes it to be a view of.
/// It shows in the copy's version, by the time that the next copy is made.
void watch_for_writes(Tuning& tuning, const Tensor& copy) {
  constexpr size_t kMostWatched = 64;
  auto& versions = tuning.versions_of_copies;
  if (tuning.has_warned_of_write || copy.is_inference()) {
    return;
  }
  if (std::ranges::any_of(versions, [](const auto& version) {
        return version.current_version() > 0;
      })) {
    tuning.has_warned_of_write = true;
    warn(
        "the model writes in place to a view() of a convolution's output. On "
        "the tuned path that view is a copy, so the output itself does not "
        "change. If it should, set trainer.channels_last to false");
  }
  if (versions.size() == kMostWatched) {
    versions.erase(versions.begin());
  }
  versions.push_back(copy.unsafeGetTensorImpl()->version_counter());
}

/// x.view({n, -1}) on a channels-last tensor would throw, where it worked on
/// the stock path. It copies instead. This must happen above autograd, which
/// would otherwise take the copy for an alias.
Tensor tolerant_view(DispatchKeySet keys, const Tensor& self,
                     SymIntArrayRef sizes) {
  Tuning* tuning = Tuning::current();
  if (tuning != nullptr && tuning->has_changed_layouts &&
      self.layout() == at::kStrided && !self.is_contiguous()) {
    const auto shape =
        at::infer_size(C10_AS_INTARRAYREF_SLOW(sizes), self.numel());
    if (!at::detail::computeStride(self.sizes(), self.strides(), shape)) {
      Tensor copy = self.contiguous().view(shape);
      watch_for_writes(*tuning, copy);
      return copy;
    }
  }
  // The stock autograd kernel serves every back end's key, this one included.
  return at::_ops::view::redispatch(
      keys.remove(DispatchKey::AutogradFunctionality)
          .add(DispatchKey::AutogradOther),
      self, sizes);
}

}  // namespace

void register_layouts(torch::Library& above_cpu,
                      torch::Library& above_autograd) {
  above_cpu.impl("convolution", TORCH_FN(tuned_convolution));
  above_cpu.impl("convolution_backward", TORCH_FN(tuned_convolution_backward));
  above_autograd.impl("view", TORCH_FN(tolerant_view));
}

}  // namespace levin::detail
