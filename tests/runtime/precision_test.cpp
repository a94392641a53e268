#include "support/testing.h"

using namespace testing;

namespace {

class Typed : public levin::Module {
 public:
  Step training_step(const Batch& batch) override {
    {
      // With a cache of cast weights, this would cut the gradient below.
      const torch::NoGradGuard no_grad;
      head(batch["x"]);
    }
    const auto logits = head(batch["x"]);
    type = logits.scalar_type();
    return {.loss = loss_factor * torch::cross_entropy_loss(logits, batch["y"]),
            .output = logits};
  }

  torch::nn::Linear head = register_module("head", torch::nn::Linear(64, 10));
  Tensor counter = register_buffer("counter", torch::zeros({}, torch::kLong));
  torch::ScalarType type{};
  double loss_factor = 1;
};

}  // namespace

TEST_CASE("each precision learns, with a gradient penalty on") {
  const auto [precision, type] = GENERATE(
      std::pair("32-true", torch::kFloat), std::pair("64-true", torch::kDouble),
      std::pair("bf16-mixed", torch::kBFloat16),
      std::pair("16-mixed", torch::kHalf));
  levin::Trainer trainer(quiet(R"({
    "trainer": {"max_epochs": 2}, "optimizer": {"options": {"lr": 0.05}}, "metrics": [{"name": "accuracy"}],
    "regularizers": [{"name": "gradient_penalty", "weight": 0.01,
                      "options": {"mode": "input", "field": "x", "target_norm": 0}}]})")
                             .with("trainer.precision", precision));
  Typed model;
  const auto results = trainer.fit(
      model,
      levin::TensorLoader(digits(), {.batch_size = 64, .shuffle = true}));

  CAPTURE(precision);
  CHECK(model.type == type);
  CHECK(model.head->weight.scalar_type() ==
        (type == torch::kDouble ? type : torch::kFloat));
  CHECK(model.counter.scalar_type() == torch::kLong);
  CHECK(results.at("train_accuracy") > 0.8);
  CHECK(results.at("train_gradient_penalty") > 0);
  CHECK(torch::get_default_dtype_as_scalartype() == torch::kFloat);
}

TEST_CASE(
    "loss scaling keeps tiny float16 gradients, and skips steps that "
    "overflow") {
  const auto step_size = [](const char* precision, double loss_factor) {
    levin::Trainer trainer(
        quiet(
            R"({"trainer": {"max_steps": 1}, "optimizer": {"name": "sgd", "options": {"lr": 1}}})")
            .with("trainer.precision", precision));
    Typed model;
    model.loss_factor = loss_factor;
    model.head->bias.detach().zero_();
    trainer.fit(model, levin::TensorLoader(digits(), {.batch_size = 4}));
    return model.head->bias.norm().item<double>();
  };

  // The smallest float16 is 6e-8, so without scaling this step would be zero.
  CHECK(step_size("16-mixed", 1e-8) ==
        Catch::Approx(step_size("32-true", 1e-8)).epsilon(0.02));
  CHECK(step_size("16-mixed", 1e3) == 0);
}

TEST_CASE("the loss scale is halved until a step no longer overflows") {
  Typed model;
  model.head->weight.detach().zero_();
  model.head->bias.detach().zero_();
  levin::Stepper stepper(model, quiet(R"({"trainer": {"precision": "16-mixed"},
    "optimizer": {"name": "sgd", "options": {"lr": 1}}})"));

  // The label's logit has the gradient 3 * (0.1 - 1). Times the scales 65536
  // and 32768 that is beyond float16's 65504, and times 16384 it is not. Nor is
  // 3 * 16384, which a GPU's backward pass holds in float16 on the way.
  model.loss_factor = 3;
  const Batch batch = {{"x", torch::zeros({1, 64})},
                       {"y", torch::zeros({1}, torch::kLong)}};
  for (const double expected : {0.0, 0.0, 2.7}) {
    stepper.step(batch);
    CHECK(model.head->bias[0].item<double>() == near(expected, 1e-2));
  }
}
