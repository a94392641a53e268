// From Chen et al., "Symbolic Discovery of Optimization Algorithms" (2023).
#include <ATen/ops/_foreach_lerp.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/_foreach_sign.h>
#include <ATen/ops/zeros_like.h>

#include "gradients.h"

namespace optimizers {
namespace {

class Lion final : public levin::UpdateRule {
 public:
  static constexpr std::string_view name() { return "lion"; }
  static constexpr std::string_view help() {
    return "Moves each weight by the sign of a blend of its momentum and its "
           "gradient.";
  }

  static levin::OptionTable option_table() {
    return {{"lr", "number", "0.0001", "The learning rate."},
            {"betas", "list", "[0.9, 0.99]",
             "The momentum's share in the blend, and its decay."},
            {"weight_decay", "number", "0", "It is decoupled, as in adamw."},
            kMaximize};
  }

  explicit Lion(const levin::Options& options)
      : betas_(options.get<std::vector<double>>(
            "betas", {0.9, 0.99},
            {.low = 0, .high = 1, .excludes_high = true})),
        weight_decay_(options.get("weight_decay", 0.0, kNotNegative)),
        maximize_(options.get("maximize", false)) {
    if (betas_.size() != 2) {
      options["betas"].fail("expected two numbers, found " +
                            std::to_string(betas_.size()));
    }
  }

  double default_lr() const override { return 1e-4; }
  bool is_elementwise() const override { return true; }

  levin::NamedTensors initial_state(const at::Tensor& weight) const override {
    return {{"exp_avg", at::zeros_like(weight)}};
  }

  void update(levin::Update& update) override {
    const Tensors gradients = gradients_of(update, maximize_);
    const at::TensorList averages = update.state("exp_avg");
    const Tensors signs = at::_foreach_lerp(averages, gradients, 1 - betas_[0]);
    at::_foreach_sign_(signs);

    if (weight_decay_ != 0) {
      at::_foreach_mul_(update.parameters(), 1 - (update.lr() * weight_decay_));
    }
    at::_foreach_add_(update.parameters(), signs, -update.lr());
    at::_foreach_lerp_(averages, gradients, 1 - betas_[1]);
  }

 private:
  std::vector<double> betas_;
  double weight_decay_;
  bool maximize_;
};

}  // namespace
}  // namespace optimizers

using optimizers::Lion;
LEVIN_PLUGIN(Lion)
