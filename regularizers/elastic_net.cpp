#include <levin/plugin.h>

#include "target.h"

namespace {

using regularizers::Scale;
using regularizers::Target;

class ElasticNet final : public levin::Regularizer {
 public:
  static constexpr std::string_view name() { return "elastic_net"; }
  static constexpr std::string_view help() {
    return "lambda * (l1_ratio * sum |t| + (1 - l1_ratio) * sum t^2).";
  }

  static levin::OptionTable option_table() {
    return Target::with(
        {Scale::kLambda,
         Scale::kReduction,
         {"l1_ratio", "number", "0.5", "The share of L1, from 0 to 1."}});
  }

  ElasticNet(const levin::Options& options, const levin::Context& context)
      : target_(options, context),
        scale_(options),
        l1_ratio_(options.get("l1_ratio", 0.5, levin::Range::between(0, 1))) {}

  levin::Term compute(const levin::Batch& data, const at::Tensor& output,
                      const levin::Context& /*context*/) override {
    const auto tensors = target_.of(data, output);
    const auto sum = regularizers::sum_over(tensors, [&](const at::Tensor& t) {
      return (l1_ratio_ * t.abs()) + ((1 - l1_ratio_) * t.square());
    });
    const auto value = scale_(sum, tensors);
    return {.value = value,
            .metrics = {{"elastic_net", value}, {"l1_ratio", l1_ratio_}}};
  }

 private:
  Target target_;
  Scale scale_;
  double l1_ratio_;
};

}  // namespace

LEVIN_PLUGIN(ElasticNet)
