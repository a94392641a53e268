#include <ATen/ops/huber_loss.h>

#include "target.h"

namespace {

class Huber final : public levin::SupervisedLoss {
 public:
  static constexpr std::string_view name() { return "huber"; }
  static constexpr std::string_view help() {
    return "Half the squared error up to delta, and linear beyond it.";
  }

  static levin::OptionTable option_table() {
    return {
        losses::Target::kOption,
        {"delta", "number", "1", "The error at which the loss turns linear."}};
  }

  explicit Huber(const levin::Options& options)
      : target_(options),
        delta_(options.get("delta", 1.0, levin::Range::above(0))) {}

  levin::LossSum sum(const levin::Batch& data, const at::Tensor& output,
                     const levin::Context& /*context*/) override {
    return {at::huber_loss(output, target_.values_for(data, output),
                           at::Reduction::Sum, delta_),
            output.numel()};
  }

 private:
  losses::Target target_;
  double delta_;
};

}  // namespace

LEVIN_PLUGIN(Huber)
