#include <ATen/ops/binary_cross_entropy.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/l1_loss.h>
#include <ATen/ops/mse_loss.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/graph/masked_loss.h>
#include <levin/runtime/precision.h>

namespace levin {
namespace {

constexpr int64_t kIgnoredLabel = -100;

/// One call of a masked loss.
class MaskedLoss {
 public:
  MaskedLoss(std::string_view name, const at::Tensor& input,
             const at::Tensor& mask, int64_t reduction)
      : name_(name), mask_(mask), is_mean_(reduction == at::Reduction::Mean) {
    if (!mask.defined() || mask.scalar_type() != at::kBool ||
        mask.dim() > input.dim() ||
        input.sizes().slice(0, mask.dim()) != mask.sizes()) {
      fail(fmt::format(
          "the mask is {}, expected booleans in the leading shape of the "
          "input, which is {}",
          detail::describe(mask), detail::describe(input)));
    }
    if (!is_mean_ && reduction != at::Reduction::Sum) {
      fail("expected the reduction at::Reduction::Mean or at::Reduction::Sum");
    }
    is_padding_ = mask.logical_not();
  }

  /// Fills the padding with `value`. Inputs must be cleared before the loss is
  /// computed, or backward could multiply a zero by a NaN from the padding.
  at::Tensor cleared(const at::Tensor& tensor, double value = 0) const {
    auto shape = mask_.sizes().vec();
    shape.resize(tensor.dim(), 1);
    return tensor.masked_fill(is_padding_.view(shape), value);
  }

  void check_target(const at::Tensor& input, const at::Tensor& target,
                    at::IntArrayRef shape) const {
    if (target.sizes() != shape || target.dim() < mask_.dim()) {
      fail(fmt::format(
          "the target is {}, which does not go with the input, {}, and the "
          "mask, {}",
          detail::describe(target), detail::describe(input),
          detail::describe(mask_)));
    }
  }

  /// The sum or the mean of the real entries among `losses`.
  at::Tensor reduced(const at::Tensor& losses) const {
    const int64_t per_row =
        losses.numel() / std::max<int64_t>(mask_.numel(), 1);
    const auto sum = cleared(losses).sum();
    return is_mean_ ? mean(sum, mask_.sum().mul(per_row)) : sum;
  }

  bool is_mean() const { return is_mean_; }

  static at::Tensor mean(const at::Tensor& sum, const at::Tensor& count) {
    return sum.div(count.clamp_min(1));
  }

 private:
  [[noreturn]] void fail(std::string_view problem) const {
    throw Error(fmt::format("{}: {}", name_, problem));
  }

  std::string_view name_;
  at::Tensor mask_;
  at::Tensor is_padding_;
  bool is_mean_;
};

template <typename Function>
at::Tensor masked_elementwise(std::string_view name, const at::Tensor& input,
                              const at::Tensor& target, const at::Tensor& mask,
                              int64_t reduction, const Function& losses) {
  const MaskedLoss loss(name, input, mask, reduction);
  loss.check_target(input, target, input.sizes());
  const auto wanted =
      target.is_floating_point() ? target : target.to(input.scalar_type());
  return loss.reduced(losses(loss.cleared(input), loss.cleared(wanted)));
}

}  // namespace

at::Tensor masked_l1_loss(const at::Tensor& input, const at::Tensor& target,
                          const at::Tensor& mask, int64_t reduction) {
  return masked_elementwise("masked_l1_loss", input, target, mask, reduction,
                            [](const auto& x, const auto& y) {
                              return at::l1_loss(x, y, at::Reduction::None);
                            });
}

at::Tensor masked_mse_loss(const at::Tensor& input, const at::Tensor& target,
                           const at::Tensor& mask, int64_t reduction) {
  return masked_elementwise("masked_mse_loss", input, target, mask, reduction,
                            [](const auto& x, const auto& y) {
                              return at::mse_loss(x, y, at::Reduction::None);
                            });
}

at::Tensor masked_binary_cross_entropy(const at::Tensor& input,
                                       const at::Tensor& target,
                                       const at::Tensor& mask,
                                       int64_t reduction) {
  return masked_elementwise(
      "masked_binary_cross_entropy", input, target, mask, reduction,
      [](const auto& x, const auto& y) {
        // CUDA's autocast refuses this loss outright.
        const detail::NoAutocastGuard exact;
        const auto type = c10::promoteTypes(x.scalar_type(), at::kFloat);
        return at::binary_cross_entropy(x.to(type), y.to(type), {},
                                        at::Reduction::None);
      });
}

at::Tensor masked_binary_cross_entropy_with_logits(const at::Tensor& input,
                                                   const at::Tensor& target,
                                                   const at::Tensor& mask,
                                                   int64_t reduction) {
  return masked_elementwise("masked_binary_cross_entropy_with_logits", input,
                            target, mask, reduction,
                            [](const auto& x, const auto& y) {
                              return at::binary_cross_entropy_with_logits(
                                  x, y, {}, {}, at::Reduction::None);
                            });
}

at::Tensor masked_cross_entropy(const at::Tensor& input,
                                const at::Tensor& target,
                                const at::Tensor& mask, int64_t reduction) {
  const MaskedLoss loss("masked_cross_entropy", input, mask, reduction);
  if (input.dim() <= mask.dim()) {
    throw Error(fmt::format(
        "masked_cross_entropy: the input is {}, expected the mask's shape, {}, "
        "and then the classes",
        detail::describe(input), detail::describe(mask)));
  }
  const auto samples = input.sizes().slice(0, input.dim() - 1);
  const auto logits = loss.cleared(input).reshape({-1, input.size(-1)});

  if (target.is_floating_point()) {
    loss.check_target(input, target, input.sizes());
    return loss.reduced(
        at::cross_entropy_loss(logits, loss.cleared(target).reshape_as(logits),
                               {}, at::Reduction::None)
            .view(samples));
  }

  loss.check_target(input, target, samples);
  const auto labels =
      loss.cleared(target.to(at::kLong), kIgnoredLabel).flatten();
  const auto sum = at::cross_entropy_loss(logits, labels, {},
                                          at::Reduction::Sum, kIgnoredLabel);
  return loss.is_mean() ? MaskedLoss::mean(sum, labels.ne(kIgnoredLabel).sum())
                        : sum;
}

}  // namespace levin
