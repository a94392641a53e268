#include <ATen/ops/binary_cross_entropy.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "classes.h"

namespace {

class BinaryCrossEntropy final : public levin::SupervisedLoss {
 public:
  static constexpr std::string_view name() { return "binary_cross_entropy"; }
  static constexpr std::string_view help() {
    return "The cross entropy of each element with a target from 0 to 1.";
  }

  static levin::OptionTable option_table() {
    return {losses::Target::kOption,
            {"input", "string", R"("logits")",
             "Whether the output holds logits or probs."},
            {"weight", "list", "", "A factor for each class, or one for all."},
            {"pos_weight", "list", "",
             "The same, on the positive targets alone. It needs logits."},
            {"class_dim", "integer", "",
             "The output's dimension of classes. Weights need it for more than "
             "two dimensions."}};
  }

  BinaryCrossEntropy(const levin::Options& options,
                     const levin::Context& context)
      : target_(options),
        classes_(options),
        takes_logits_(options.choice("input", {"logits", "probs"}) == "logits"),
        weights_(options, "weight", context),
        positive_weights_(options, "pos_weight", context) {
    if (!takes_logits_ && !positive_weights_.empty()) {
      options["pos_weight"].fail(R"(needs "input": "logits")");
    }
  }

  levin::LossSum sum(const levin::Batch& data, const at::Tensor& output,
                     const levin::Context& /*context*/) override {
    const bool has_classes =
        std::max(weights_.size(), positive_weights_.size()) > 1;
    const auto by_class = [&](const at::Tensor& tensor) {
      return has_classes ? classes_.moved_last(tensor) : tensor.unsqueeze(-1);
    };
    const at::Tensor target = by_class(target_.values_for(data, output));
    const at::Tensor scores = by_class(output);

    const at::Tensor weights = weights_.like(scores);
    if (takes_logits_) {
      return {at::binary_cross_entropy_with_logits(
                  scores, target, weights, positive_weights_.like(scores),
                  at::Reduction::Sum),
              output.numel()};
    }
    return {of_probabilities(scores, target, weights), output.numel()};
  }

 private:
  static at::Tensor of_probabilities(const at::Tensor& output,
                                     const at::Tensor& target,
                                     const at::Tensor& weights) {
    // CUDA's autocast refuses this loss, though the output is in float32 by
    // now.
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(
        c10::autocast_dispatch_keyset);
    if (output.is_cpu()) {
      return at::binary_cross_entropy(output, target, weights,
                                      at::Reduction::Sum);
    }

    // On a GPU, a value outside 0 to 1 would end the process.
    const auto in_range = [](const at::Tensor& values) {
      return values.nan_to_num(0).clamp(0, 1);
    };
    const at::Tensor safe_output = in_range(output);
    const at::Tensor safe_target = in_range(target);
    return losses::nan_unless(
        safe_output.eq(output).logical_and(safe_target.eq(target)),
        at::binary_cross_entropy(safe_output, safe_target, weights,
                                 at::Reduction::Sum));
  }

  losses::Target target_;
  losses::ClassDimension classes_;
  bool takes_logits_;
  losses::ClassWeights weights_;
  losses::ClassWeights positive_weights_;
};

}  // namespace

LEVIN_PLUGIN(BinaryCrossEntropy)
