// The tuned kernels sit at BackendSelect, a dispatch key just above the CPU's
// that these operators leave free. So they replace nothing, the stock kernel
// is always one redispatch away, and autograd above them is untouched:
// derivatives of any order come back through here by themselves.
#include <ATen/InferSize.h>
#include <ATen/TensorUtils.h>
#include <ATen/ops/addmm_ops.h>
#include <ATen/ops/baddbmm_ops.h>
#include <ATen/ops/bmm_ops.h>
#include <ATen/ops/convolution_backward_ops.h>
#include <ATen/ops/convolution_ops.h>
#include <ATen/ops/mm_ops.h>
#include <ATen/ops/view_ops.h>
#include <c10/core/InferenceMode.h>
#include <torch/library.h>

#include <levin/runtime/kernels.h>
#include <levin/runtime/onednn_matmul.h>
#include <levin/runtime/tuning.h>

namespace levin::detail {
namespace {

using at::Tensor;
using c10::DispatchKey;
using c10::DispatchKeySet;
using c10::SymIntArrayRef;

constexpr DispatchKeySet kBelow(DispatchKeySet::FULL_AFTER,
                                DispatchKey::BackendSelect);

/// The thread's tuning, if the call is one on dense CPU tensors.
Tuning* tuning_for(DispatchKeySet keys) {
  return (keys & kBelow).highestPriorityTypeId() == DispatchKey::CPU
             ? Tuning::current()
             : nullptr;
}

bool routes_to_onednn(DispatchKeySet keys, const Tensor& left,
                      const Tensor& right, int64_t dimensions) {
  const Tuning* tuning = tuning_for(keys);
  return tuning != nullptr && tuning->options.onednn_matmul &&
         left.dim() == dimensions && right.dim() == dimensions;
}

/// mm and bmm.
template <typename Operator, int64_t kDimensions>
Tensor product(DispatchKeySet keys, const Tensor& left, const Tensor& right) {
  if (routes_to_onednn(keys, left, right, kDimensions)) {
    if (auto result = onednn_matmul(left, right, {}, 0, 1); result.defined()) {
      return result;
    }
  }
  return Operator::redispatch(keys & kBelow, left, right);
}

/// addmm and baddbmm.
template <typename Operator, int64_t kDimensions>
Tensor add_product(DispatchKeySet keys, const Tensor& addend,
                   const Tensor& left, const Tensor& right,
                   const at::Scalar& beta, const at::Scalar& alpha) {
  if (routes_to_onednn(keys, left, right, kDimensions) && !beta.isComplex() &&
      !alpha.isComplex()) {
    auto result =
        onednn_matmul(left, right, addend, beta.toDouble(), alpha.toDouble());
    if (result.defined()) {
      return result;
    }
  }
  return Operator::redispatch(keys & kBelow, addend, left, right, beta, alpha);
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
      weight.numel() > input.numel() || c10::InferenceMode::is_enabled()) {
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
      keys & kBelow, input, tuned_weight(keys, input, weight), bias, stride,
      padding, dilation, transposed, output_padding, std::move(groups));
}

std::tuple<Tensor, Tensor, Tensor> tuned_convolution_backward(
    DispatchKeySet keys, const Tensor& gradient, const Tensor& input,
    const Tensor& weight, at::OptionalSymIntArrayRef bias_sizes,
    SymIntArrayRef stride, SymIntArrayRef padding, SymIntArrayRef dilation,
    bool transposed, SymIntArrayRef output_padding, c10::SymInt groups,
    std::array<bool, 3> wanted) {
  return at::_ops::convolution_backward::redispatch(
      keys & kBelow, gradient, input, tuned_weight(keys, input, weight),
      bias_sizes, stride, padding, dilation, transposed, output_padding,
      std::move(groups), wanted);
}

/// x.view({n, -1}) on a channels-last tensor would throw, where it worked on
/// the stock path. It copies instead. This must happen above autograd, which
/// would otherwise take the copy for an alias.
Tensor tolerant_view(DispatchKeySet keys, const Tensor& self,
                     SymIntArrayRef sizes) {
  const Tuning* tuning = Tuning::current();
  if (tuning != nullptr && tuning->has_changed_layouts &&
      self.layout() == at::kStrided && !self.is_contiguous()) {
    const auto shape =
        at::infer_size(C10_AS_INTARRAYREF_SLOW(sizes), self.numel());
    if (!at::detail::computeStride(self.sizes(), self.strides(), shape)) {
      return self.contiguous().view(shape);
    }
  }
  // The stock autograd kernel serves every back end's key, this one included.
  return at::_ops::view::redispatch(
      keys.remove(DispatchKey::AutogradFunctionality)
          .add(DispatchKey::AutogradOther),
      self, sizes);
}

}  // namespace

void register_kernels() {
  namespace ops = at::_ops;
  const auto library_at = [](DispatchKey key) {
    // Never destroyed, since that would take the kernels out again.
    return new torch::Library(torch::Library::IMPL, "aten", key, __FILE__,
                              __LINE__);
  };

  static auto* const above_cpu = library_at(DispatchKey::BackendSelect);
  above_cpu->impl("mm", TORCH_FN((product<ops::mm, 2>)));
  above_cpu->impl("bmm", TORCH_FN((product<ops::bmm, 3>)));
  above_cpu->impl("addmm", TORCH_FN((add_product<ops::addmm, 2>)));
  above_cpu->impl("baddbmm", TORCH_FN((add_product<ops::baddbmm, 3>)));
  above_cpu->impl("convolution", TORCH_FN(tuned_convolution));
  above_cpu->impl("convolution_backward", TORCH_FN(tuned_convolution_backward));

  static auto* const above_autograd = library_at(DispatchKey::AutogradCPU);
  above_autograd->impl("view", TORCH_FN(tolerant_view));
}

}  // namespace levin::detail
