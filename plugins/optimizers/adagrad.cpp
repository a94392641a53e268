#include <ATen/ops/_foreach_addcdiv.h>
#include <ATen/ops/_foreach_addcmul.h>
#include <ATen/ops/_foreach_sqrt.h>
#include <ATen/ops/full_like.h>

#include "gradients.h"

namespace optimizers {
namespace {

class Adagrad final : public levin::UpdateRule {
 public:
  static constexpr std::string_view name() { return "adagrad"; }
  static constexpr std::string_view help() {
    return "Divides each gradient by the root of the sum of its squares.";
  }

  static levin::OptionTable option_table() {
    return {{"lr", "number", "0.01", "The learning rate."},
            {"lr_decay", "number", "0",
             "The rate is divided by 1 + lr_decay * the steps so far."},
            kL2Decay,
            {"initial_accumulator_value", "number", "0",
             "What the sum of squares starts from."},
            {"eps", "number", "1e-10", "It is added to the root."},
            kMaximize};
  }

  explicit Adagrad(const levin::Options& options)
      : lr_decay_(options.get("lr_decay", 0.0, kNotNegative)),
        weight_decay_(options.get("weight_decay", 0.0, kNotNegative)),
        initial_sum_(
            options.get("initial_accumulator_value", 0.0, kNotNegative)),
        eps_(options.get("eps", 1e-10, kNotNegative)),
        maximize_(options.get("maximize", false)) {}

  double default_lr() const override { return 0.01; }
  bool is_elementwise() const override { return true; }

  levin::NamedTensors initial_state(const at::Tensor& weight) const override {
    return {{"step", weight.new_zeros({}, at::kFloat)},
            {"sum", at::full_like(weight, initial_sum_)}};
  }

  void update(levin::Update& update) override {
    const Tensors gradients = gradients_of(update, maximize_, weight_decay_);
    const at::TensorList steps = update.state("step");
    const at::TensorList sums = update.state("sum");
    at::_foreach_addcmul_(sums, gradients, gradients);
    const Tensors roots = at::_foreach_sqrt(sums);
    at::_foreach_add_(roots, eps_);

    // The decay goes into the divisor, so that the counts stay on the device.
    for (size_t i = 0; lr_decay_ != 0 && i < roots.size(); ++i) {
      const auto type = c10::promoteTypes(roots[i].scalar_type(), at::kFloat);
      roots[i].mul_(steps[i].to(type).mul(lr_decay_).add_(1));
    }
    at::_foreach_addcdiv_(update.parameters(), gradients, roots, -update.lr());
    at::_foreach_add_(steps, 1);
  }

 private:
  double lr_decay_;
  double weight_decay_;
  double initial_sum_;
  double eps_;
  bool maximize_;
};

}  // namespace
}  // namespace optimizers

using optimizers::Adagrad;
LEVIN_PLUGIN(Adagrad)
