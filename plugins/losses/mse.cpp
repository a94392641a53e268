#include <ATen/ops/mse_loss.h>

#include "target.h"

namespace {

class Mse final : public levin::SupervisedLoss {
 public:
  static constexpr std::string_view name() { return "mse"; }
  static constexpr std::string_view help() {
    return "The mean squared error, over all elements.";
  }

  static levin::OptionTable option_table() { return {losses::Target::kOption}; }

  explicit Mse(const levin::Options& options) : target_(options) {}

  levin::LossSum sum(const levin::Batch& data, const at::Tensor& output,
                     const levin::Context& /*context*/) override {
    return {at::mse_loss(output, target_.values_for(data, output),
                         at::Reduction::Sum),
            output.numel()};
  }

 private:
  losses::Target target_;
};

}  // namespace

LEVIN_PLUGIN(Mse)
