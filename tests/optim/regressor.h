#pragma once

#include "support/testing.h"

namespace testing {

/// The model of tests/reference/optimizers.py.
class Regressor : public levin::Module {
 public:
  Step training_step(const Batch& batch) override {
    const auto output = net_->forward(batch["x"]);
    const auto loss = torch::mse_loss(
        run().global_step() % 3 == 2 ? output * rare_ : output, batch["y"]);
    losses.push_back(loss.item<double>());
    if (run().global_step() + 1 == stop_at_step) {
      run().request_stop();
    }
    return {.loss = loss};
  }

  std::vector<levin::Optimizer> configure_optimizers() override {
    if (!make_torch_optimizer) {
      return Module::configure_optimizers();
    }
    return {levin::Optimizer(make_torch_optimizer(parameters()),
                             named_parameters())};
  }

  std::function<std::shared_ptr<torch::optim::Optimizer>(
      const std::vector<Tensor>&)>
      make_torch_optimizer;
  std::vector<double> losses;
  int64_t stop_at_step = -1;

 private:
  torch::nn::Sequential net_ = register_module(
      "net", torch::nn::Sequential(torch::nn::Linear(3, 4), torch::nn::Tanh(),
                                   torch::nn::Linear(4, 2)));
  Tensor unused_ = register_parameter("unused", torch::ones({2}));
  Tensor rare_ = register_parameter("rare", torch::ones({2}));
};

inline void fit_from_reference(Regressor& model, const Options& config,
                               torch::ScalarType type = torch::kDouble,
                               const levin::Registry& registry = {}) {
  const auto reference = expected("optimizers");
  model.to(type);
  set_weights(model, reference["start"]);
  const levin::TensorLoader data({{"x", reference.get<Tensor>("x").to(type)},
                                  {"y", reference.get<Tensor>("y").to(type)}},
                                 {.batch_size = 2});
  levin::Trainer(config, registry).fit(model, data);
}

}  // namespace testing
