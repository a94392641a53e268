// Code that the manual quotes and that no example has. It is only compiled.
#include <levin/levin.h>

namespace snippets {

class Classifier : public levin::Module {
 public:
  levin::Step training_step(const levin::Batch& batch) override {
    const auto logprobs = head_(batch["x"]).log_softmax(-1);
    return {.loss = torch::nll_loss(logprobs, batch["y"]), .output = logprobs};
  }

 private:
  torch::nn::Linear head_ = register_module("head", torch::nn::Linear(64, 10));
};

class Watched : public Classifier {
 public:
  void watch(const torch::Tensor& output) {
    log("spread", output.std(), {.on_epoch = true, .prog_bar = true});
    log("peak", output.max(), {.reduce = levin::Reduction::kMax});
  }

  std::vector<levin::Optimizer> configure_optimizers() override {
    auto rmsprop = std::make_shared<torch::optim::RMSprop>(parameters(), 0.01);
    return {levin::Optimizer(rmsprop, named_parameters())};
  }
};

bool exchange_weights(Classifier& model) {
  levin::save_weights(model, "weights.safetensors");
  const levin::LoadWeightsReport report =
      levin::load_weights(model, "pretrained.pt", {.strict = false});
  return report.empty();
}

levin::Batch play(Classifier& policy);

void own_loop(Classifier& policy, const levin::Options& config) {
  levin::Stepper stepper(policy, config);
  while (!stepper.should_stop()) {
    const levin::Report report = stepper.step(play(policy));
    std::cout << report.loss_total() << '\n';
  }
  stepper.save("policy.ckpt");
}

void loaders() {
  const levin::Table table = levin::read_csv("iris.csv");
  const levin::Batch all = {{"x", table.numbers_except({"species"})},
                            {"y", table.labels("species").codes}};

  const auto parts = levin::random_split(all, {0.9, 0.1}, /*seed=*/0);
  const levin::TensorLoader train(parts[0],
                                  {.batch_size = 64, .shuffle = true});

  const auto noisy = [&](int64_t index, at::Generator& generator) {
    const auto x = all["x"][index];
    return levin::Batch{{"x", x + torch::randn(x.sizes(), generator)}};
  };
  const levin::DatasetLoader augmented({.size = all.size(), .get = noisy},
                                       {.batch_size = 64, .num_workers = 2});
}

}  // namespace snippets
