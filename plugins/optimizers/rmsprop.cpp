#include <ATen/ops/_foreach_addcdiv.h>
#include <ATen/ops/_foreach_addcmul.h>
#include <ATen/ops/_foreach_lerp.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/_foreach_sqrt.h>
#include <ATen/ops/zeros_like.h>

#include "gradients.h"

namespace optimizers {
namespace {

class RMSprop final : public levin::UpdateRule {
 public:
  static constexpr std::string_view name() { return "rmsprop"; }
  static constexpr std::string_view help() {
    return "Divides each gradient by the root of its moving mean square.";
  }

  static levin::OptionTable option_table() {
    return {{"lr", "number", "0.01", "The learning rate."},
            {"alpha", "number", "0.99", "The decay of the moving means."},
            {"eps", "number", "1e-8", "It is added to the root."},
            kL2Decay,
            {"momentum", "number", "0", "The decay of the sum of past steps."},
            {"centered", "boolean", "false",
             "Uses the variance in place of the mean square."},
            kMaximize};
  }

  explicit RMSprop(const levin::Options& options)
      : alpha_(options.get("alpha", 0.99, kNotNegative)),
        eps_(options.get("eps", 1e-8, kNotNegative)),
        weight_decay_(options.get("weight_decay", 0.0, kNotNegative)),
        momentum_(options.get("momentum", 0.0, kNotNegative)),
        is_centered_(options.get("centered", false)),
        maximize_(options.get("maximize", false)) {}

  double default_lr() const override { return 0.01; }
  bool is_elementwise() const override { return true; }

  levin::NamedTensors initial_state(const at::Tensor& weight) const override {
    levin::NamedTensors state = {{"square_avg", at::zeros_like(weight)}};
    if (momentum_ > 0) {
      state.insert("momentum_buffer", at::zeros_like(weight));
    }
    if (is_centered_) {
      state.insert("grad_avg", at::zeros_like(weight));
    }
    return state;
  }

  void update(levin::Update& update) override {
    const Tensors gradients = gradients_of(update, maximize_, weight_decay_);
    const at::TensorList squares = update.state("square_avg");
    at::_foreach_mul_(squares, alpha_);
    at::_foreach_addcmul_(squares, gradients, gradients, 1 - alpha_);

    Tensors roots;
    if (is_centered_) {
      const at::TensorList means = update.state("grad_avg");
      at::_foreach_lerp_(means, gradients, 1 - alpha_);
      roots = at::_foreach_addcmul(squares, means, means, -1);
      at::_foreach_sqrt_(roots);
    } else {
      roots = at::_foreach_sqrt(squares);
    }
    at::_foreach_add_(roots, eps_);

    if (momentum_ > 0) {
      const at::TensorList sums = update.state("momentum_buffer");
      at::_foreach_mul_(sums, momentum_);
      at::_foreach_addcdiv_(sums, gradients, roots);
      at::_foreach_add_(update.parameters(), sums, -update.lr());
    } else {
      at::_foreach_addcdiv_(update.parameters(), gradients, roots,
                            -update.lr());
    }
  }

 private:
  double alpha_;
  double eps_;
  double weight_decay_;
  double momentum_;
  bool is_centered_;
  bool maximize_;
};

}  // namespace
}  // namespace optimizers

using optimizers::RMSprop;
LEVIN_PLUGIN(RMSprop)
