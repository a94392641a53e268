#include <ATen/ops/arange.h>

#include <levin/operators.h>

#include "classes.h"

namespace {

class Dice final : public levin::SupervisedLoss {
 public:
  static constexpr std::string_view name() { return "dice"; }
  static constexpr std::string_view help() {
    return "One minus the soft Dice coefficient, for each sample and class.";
  }

  static levin::OptionTable option_table() {
    return {
        losses::Target::kOption,
        {"input", "string", R"("logits")",
         "Whether the output holds logits or probs."},
        {"smooth", "number", "1",
         "Is added above and below the line, for samples that lack a class."},
        losses::Labels::kOption,
        losses::ClassDimension::kOption};
  }

  explicit Dice(const levin::Options& options)
      : target_(options),
        classes_(options),
        takes_logits_(options.choice("input", {"logits", "probs"}) == "logits"),
        ignore_index_(
            options.get("ignore_index", losses::Labels::kIgnoredByDefault)),
        smooth_(options.get("smooth", 1.0, levin::Range::above(0))) {}

  levin::LossSum sum(const levin::Batch& data, const at::Tensor& output,
                     const levin::Context& /*context*/) override {
    if (target_.matches(data, output)) {
      const auto by_class = [&](const at::Tensor& tensor) {
        return classes_.is_given() ? classes_.moved_last(tensor)
                                   : tensor.unsqueeze(-1);
      };
      const at::Tensor target = by_class(target_.values_for(data, output));
      return overlap(by_class(takes_logits_ ? output.sigmoid() : output),
                     target, target.eq(ignore_index_));
    }

    const at::Tensor scores = classes_.moved_last(output, target_.in(data));
    const losses::Labels labels(target_.in(data), scores, ignore_index_);
    labels.negative_sum(
        scores.detach());  // it throws for a label that is no class

    const at::Tensor numbers = labels.numbers().unsqueeze(-1);
    const at::Tensor one_hot =
        numbers.eq(at::arange(scores.size(-1), numbers.options()));
    const levin::LossSum loss =
        overlap(takes_logits_ ? scores.softmax(-1) : scores,
                one_hot.to(scores.scalar_type()),
                labels.is_ignored().unsqueeze(-1).expand_as(scores));
    return {labels.checked(loss.sum), loss.count};
  }

  void save(levin::StateDict& state) const override { classes_.save(state); }
  void load(const levin::StateDict& state) override { classes_.load(state); }

 private:
  /// All three are [samples, ..., classes].
  levin::LossSum overlap(const at::Tensor& probs, const at::Tensor& target,
                         const at::Tensor& is_ignored) const {
    const auto by_place = [&](const at::Tensor& tensor) {
      return tensor.reshape({probs.size(0), -1, probs.size(-1)});
    };
    const auto total = [&](const at::Tensor& tensor) {
      return by_place(tensor.masked_fill(is_ignored, 0)).sum(1);
    };

    // Where all is ignored, the coefficient is 1 and adds nothing.
    const at::Tensor coefficient = ((2 * total(probs * target)) + smooth_) /
                                   (total(probs + target) + smooth_);
    return {(1 - coefficient).sum(),
            by_place(is_ignored).all(1).logical_not().sum()};
  }

  losses::Target target_;
  losses::ClassDimension classes_;
  bool takes_logits_;
  int64_t ignore_index_;
  double smooth_;
};

}  // namespace

LEVIN_PLUGIN(Dice)
