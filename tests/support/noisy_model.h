// A run with every kind of state that a resume must bring back. Its config is
// noisy_model.json.
#pragma once

#include <levin/levin.h>

namespace testing {

class NoisyModel : public levin::Module {
 public:
  NoisyModel() {
    offer("critic",
          torch::nn::Sequential(torch::nn::Linear(4, 8), torch::nn::Tanh(),
                                torch::nn::Linear(8, 1)));
  }

  levin::Step training_step(const levin::Batch& batch) override {
    if (batches_until_failure-- == 0) {
      throw std::runtime_error("the planned failure");
    }
    return validation_step(batch);
  }

  levin::Step validation_step(const levin::Batch& batch) override {
    const auto output =
        net_->forward(batch["x"] + torch::randn_like(batch["x"]));
    return {.loss = torch::mse_loss(output, batch["x"]), .output = output};
  }

  int64_t batches_until_failure = -1;

 private:
  torch::nn::Sequential net_ = register_module(
      "net", torch::nn::Sequential(
                 torch::nn::Linear(4, 16), torch::nn::BatchNorm1d(16),
                 torch::nn::Dropout(0.3), torch::nn::Linear(16, 4)));
};

class NoisyData : public levin::DataModule {
 public:
  std::unique_ptr<levin::Loader> train_dataloader() override {
    return loader();
  }
  std::unique_ptr<levin::Loader> val_dataloader() override { return loader(); }
  std::unique_ptr<levin::Loader> test_dataloader() override { return loader(); }
  std::unique_ptr<levin::Loader> predict_dataloader() override {
    return loader();
  }

 private:
  static std::unique_ptr<levin::Loader> loader() {
    return std::make_unique<levin::TensorLoader>(
        levin::Batch{{"x", torch::arange(52 * 4).sin().view({52, 4})}},
        levin::LoaderOptions{.batch_size = 8, .shuffle = true});
  }
};

}  // namespace testing
