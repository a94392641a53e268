#include <levin/operators.h>

#include "classes.h"

namespace {

class CrossEntropy final : public levin::SupervisedLoss {
 public:
  static constexpr std::string_view name() { return "cross_entropy"; }
  static constexpr std::string_view help() {
    return "The cross entropy of logits with class numbers, or with a "
           "probability for each class.";
  }

  static levin::OptionTable option_table() {
    return {losses::Target::kOption,
            {"weight", "list", "", "A weight for each class."},
            losses::Labels::kOption,
            {"label_smoothing", "number", "0",
             "The share of the target that is spread evenly over the classes."},
            losses::ClassDimension::kOption};
  }

  CrossEntropy(const levin::Options& options, const levin::Context& context)
      : target_(options),
        classes_(options),
        weights_(options, "weight", context),
        ignore_index_(
            options.get("ignore_index", losses::Labels::kIgnoredByDefault)),
        smoothing_(
            options.get("label_smoothing", 0.0, levin::Range::between(0, 1))) {}

  levin::LossSum sum(const levin::Batch& data, const at::Tensor& output,
                     const levin::Context& /*context*/) override {
    if (!target_.matches(data, output)) {
      return with_labels(output, target_.in(data));
    }

    if (output.dim() > 0 &&
        (output.size(-1) == 1 || target_.in(data).dim() != output.dim())) {
      throw levin::Error(
          "the output has one score for each label, expected one for each "
          "class. For two classes, use binary_cross_entropy");
    }
    const at::Tensor logprobs = classes_.moved_last(output).log_softmax(-1);
    const int64_t classes = logprobs.size(-1);
    const at::Tensor target =
        classes_.moved_last(target_.values_for(data, output));
    const at::Tensor smooth =
        smoothing_ == 0 ? target
                        : (target * (1 - smoothing_)) +
                              (smoothing_ / static_cast<double>(classes));
    return {-(weighted(logprobs) * smooth).sum(), logprobs.numel() / classes};
  }

  void save(levin::StateDict& state) const override { classes_.save(state); }
  void load(const levin::StateDict& state) override { classes_.load(state); }

 private:
  at::Tensor weighted(const at::Tensor& logprobs) const {
    return weights_.empty() ? logprobs : logprobs * weights_.like(logprobs);
  }

  levin::LossSum with_labels(const at::Tensor& output,
                             const at::Tensor& target) {
    const at::Tensor logprobs =
        classes_.moved_last(output, target).log_softmax(-1);
    const losses::Labels labels(target, logprobs, ignore_index_);

    levin::LossSum loss =
        labels.negative_sum(logprobs, weights_.like(logprobs));
    if (smoothing_ > 0) {
      const at::Tensor even =
          weighted(logprobs).mean(-1).masked_fill(labels.is_ignored(), 0);
      loss.sum = (loss.sum * (1 - smoothing_)) - (even.sum() * smoothing_);
    }
    loss.sum = labels.checked(loss.sum);
    return loss;
  }

  losses::Target target_;
  losses::ClassDimension classes_;
  losses::ClassWeights weights_;
  int64_t ignore_index_;
  double smoothing_;
};

}  // namespace

LEVIN_PLUGIN(CrossEntropy)
