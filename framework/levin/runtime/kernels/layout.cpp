// Runs convolutions in the channels-last layout.
#include <ATen/InferSize.h>
#include <ATen/TensorUtils.h>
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

/// With too few channels to fill whole vectors and cache lines, the layers
/// after a convolution are slower in channels-last.
bool suits_channels_last(int64_t channels) {
  return channels == 16 || channels >= 32;
}

/// Warns once if the model writes to a copy that it takes for a view, since the
/// original tensor does not see the write. Each call detects this from the
/// version counters of the earlier copies.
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

/// A call such as x.view({n, -1}) works on the stock path, but would throw once
/// x is channels-last, so this returns a copy instead. It must run above
/// autograd, which would otherwise treat the copy as an alias.
Tensor view_or_copy(DispatchKeySet keys, const Tensor& self,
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
  // The stock autograd kernel is the same for every back end, so redispatching
  // to AutogradOther reaches it without coming back here.
  return at::_ops::view::redispatch(
      keys.remove(DispatchKey::AutogradFunctionality)
          .add(DispatchKey::AutogradOther),
      self, sizes);
}

}  // namespace

// The copy is made per call, so the parameter itself, its optimizer state and
// checkpoints keep the layout that the user gave them.
Tensor weight_in_tuned_layout(DispatchKeySet keys, const Tensor& input,
                              const Tensor& weight) {
  Tuning* tuning = tuning_for(keys);
  // Inference mode is excluded because view() would bypass view_or_copy there.
  if (tuning == nullptr || !tuning->options.channels_last || input.dim() != 4 ||
      weight.dim() != 4 || weight.scalar_type() == at::kDouble ||
      !suits_channels_last(weight.size(0)) || weight.numel() > input.numel() ||
      c10::InferenceMode::is_enabled()) {
    return weight;
  }
  tuning->has_changed_layouts = true;
  return weight.to(at::MemoryFormat::ChannelsLast);
}

void register_layouts(torch::Library& above_autograd) {
  above_autograd.impl("view", TORCH_FN(view_or_copy));
}

}  // namespace levin::detail
