#include <levin/plugin.h>

#include "target.h"

namespace {

using regularizers::Scale;
using regularizers::Target;

class L1 final : public levin::Regularizer {
 public:
  static constexpr std::string_view name() { return "l1"; }
  static constexpr std::string_view help() {
    return "lambda * sum |t|, for sparsity.";
  }
  static levin::OptionTable option_table() {
    return Target::with({Scale::kLambda, Scale::kReduction});
  }

  L1(const levin::Options& options, const levin::Context& context)
      : target_(options, context), scale_(options) {}

  levin::Term compute(const levin::Batch& data, const at::Tensor& output,
                      const levin::Context& /*context*/) override {
    const auto tensors = target_.of(data, output);
    const auto sum = regularizers::sum_over(
        tensors, [](const at::Tensor& t) { return t.abs(); });
    const auto value = scale_(sum, tensors);
    return {.value = value,
            .metrics = {{"l1_raw", value},
                        {"l1_mean",
                         sum.detach() / regularizers::element_count(tensors)}}};
  }

 private:
  Target target_;
  Scale scale_;
};

}  // namespace

LEVIN_PLUGIN(L1)
