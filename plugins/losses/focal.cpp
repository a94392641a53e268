#include <ATen/ops/binary_cross_entropy_with_logits.h>

#include <levin/operators.h>

#include "classes.h"

namespace {

class Focal final : public levin::SupervisedLoss {
 public:
  static constexpr std::string_view name() { return "focal"; }
  static constexpr std::string_view help() {
    return "Cross entropy times (1 - p)^gamma, where p is the probability of "
           "the right answer.";
  }

  static levin::OptionTable option_table() {
    return {
        losses::Target::kOption,
        {"gamma", "number", "2", "How strongly easy items are discounted."},
        {"alpha", "number", "0.25",
         "With a target for each element: the weight of the positive ones. -1 "
         "weights all alike."},
        {"weight", "list", "", "With class numbers: a weight for each class."},
        losses::Labels::kOption,
        losses::ClassDimension::kOption};
  }

  Focal(const levin::Options& options, const levin::Context& context)
      : target_(options),
        classes_(options),
        weights_(options, "weight", context),
        ignore_index_(
            options.get("ignore_index", losses::Labels::kIgnoredByDefault)),
        gamma_(options.get("gamma", 2.0, levin::Range::at_least(0))),
        alpha_(
            options.get("alpha", kDefaultAlpha, levin::Range::between(-1, 1))) {
    if (alpha_ < 0 && alpha_ != -1) {
      options["alpha"].fail(
          c10::str("expected a number from 0 to 1, or -1, found ", alpha_));
    }
  }

  levin::LossSum sum(const levin::Batch& data, const at::Tensor& output,
                     const levin::Context& /*context*/) override {
    return target_.matches(data, output)
               ? of_elements(output, target_.values_for(data, output))
               : of_classes(output, target_.in(data));
  }

  void save(levin::StateDict& state) const override { classes_.save(state); }
  void load(const levin::StateDict& state) override { classes_.load(state); }

 private:
  static constexpr double kDefaultAlpha = 0.25;

  /// With a gamma below 1, the slope at an error of exactly 0 is infinite.
  at::Tensor discount(const at::Tensor& error) const {
    return error.clamp_min(std::numeric_limits<float>::min()).pow(gamma_);
  }

  levin::LossSum of_elements(const at::Tensor& logits,
                             const at::Tensor& target) const {
    if (!weights_.empty()) {
      throw levin::Error(
          R"("weight" needs class numbers, but there is a target for each element. Use "alpha")");
    }

    const at::Tensor error =
        (logits.sigmoid() * (1 - target)) + ((-logits).sigmoid() * target);
    at::Tensor each =
        discount(error) * at::binary_cross_entropy_with_logits(
                              logits, target, {}, {}, at::Reduction::None);
    if (alpha_ >= 0) {
      each = each * ((alpha_ * target) + ((1 - alpha_) * (1 - target)));
    }

    const at::Tensor is_ignored = target.eq(ignore_index_);
    return {each.masked_fill(is_ignored, 0).sum(),
            is_ignored.logical_not().sum()};
  }

  levin::LossSum of_classes(const at::Tensor& output,
                            const at::Tensor& target) {
    if (alpha_ != kDefaultAlpha && alpha_ != -1) {
      throw levin::Error(
          R"("alpha" needs a target for each element, but there are class numbers. Use "weight")");
    }

    // A class that is ruled out with -inf must not make the gradient NaN.
    const at::Tensor logprobs =
        classes_.moved_last(output, target).log_softmax(-1).clamp_min(-1e30);
    const losses::Labels labels(target, logprobs, ignore_index_);
    const levin::LossSum loss = labels.negative_sum(
        discount(-logprobs.expm1()) * logprobs, weights_.like(logprobs));
    return {labels.checked(loss.sum), loss.count};
  }

  losses::Target target_;
  losses::ClassDimension classes_;
  losses::ClassWeights weights_;
  int64_t ignore_index_;
  double gamma_;
  double alpha_;
};

}  // namespace

LEVIN_PLUGIN(Focal)
