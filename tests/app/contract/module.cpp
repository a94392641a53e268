#include <levin/levin.h>

class Classifier : public levin::Module {  // a torch::nn::Module
 public:
  levin::Step training_step(const levin::Batch& batch) override {
    auto step = validation_step(batch);
    log("confidence", step.output.amax(-1).exp().mean());
    return step;
  }
  levin::Step validation_step(const levin::Batch& batch) override {
    auto logprobs = head_(batch["x"]).log_softmax(-1);
    return {.loss = torch::nll_loss(logprobs, batch["y"]), .output = logprobs};
  }

 private:
  torch::nn::Linear head_ = register_module("head", torch::nn::Linear(64, 10));
};

int main() {
  levin::Trainer trainer(levin::Options::load("config.json"));  // or Options::parse(text); seeds, and joins the group
  Classifier model;
  auto x = torch::randn({512, 64});
  auto y = torch::randint(10, {512});
  levin::TensorLoader train({{"x", x}, {"y", y}}, {.batch_size = 64, .shuffle = true});
  levin::TensorLoader val({{"x", x}, {"y", y}}, {.batch_size = 64});
  levin::Results results = trainer.fit(model, train, val);  // also fit(model, train), validate(model, val), test, predict
  return results.at("val_loss") < 3 ? 0 : 1;                // the latest epoch value of each name, a double, equal on all ranks
}
