#include <ATen/ops/l1_loss.h>

#include "target.h"

namespace {

class L1Loss final : public levin::SupervisedLoss {
 public:
  static constexpr std::string_view name() { return "l1_loss"; }
  static constexpr std::string_view help() {
    return "The mean absolute error, over all elements.";
  }

  static levin::OptionTable option_table() { return {losses::Target::kOption}; }

  explicit L1Loss(const levin::Options& options) : target_(options) {}

  levin::LossSum sum(const levin::Batch& data, const at::Tensor& output,
                     const levin::Context& /*context*/) override {
    return {at::l1_loss(output, target_.values_for(data, output),
                        at::Reduction::Sum),
            output.numel()};
  }

 private:
  losses::Target target_;
};

}  // namespace

LEVIN_PLUGIN(L1Loss)
