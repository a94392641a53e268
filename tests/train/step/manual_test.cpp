#include "support/training.h"

using namespace testing;

namespace {

/// w descends on w * x. Then v descends on v * w, at half the rate.
class TwoPlayers : public Scalar {
 public:
  bool automatic_optimization() const override { return false; }

  std::vector<levin::Optimizer> configure_optimizers() override {
    const auto all = named_parameters();
    return {{json(R"({"name": "sgd", "options": {"lr": 1}})"), {{"w", w}}},
            {std::make_shared<torch::optim::SGD>(std::vector{v}, 0.5), all}};
  }

  Step training_step(const Batch& batch) override {
    descend(optimizers()[0], (w * batch["x"]).mean());
    descend(optimizers()[1], v * w.detach());
    steps = run().global_step();
    return {};
  }

  Tensor v = register_parameter("v", torch::zeros({}, torch::kDouble));
  int64_t steps = 0;

 private:
  void descend(levin::Optimizer& optimizer, const Tensor& loss) {
    optimizer.zero_grad();
    manual_backward(loss);
    optimizer.step();
  }
};

}  // namespace

TEST_CASE("a module can step several optimizers itself") {
  TwoPlayers model;
  Trainer(quiet()).fit(model, loader_of("[1, 2]"));
  CHECK(model.value() == -3);
  CHECK(model.v.item<double>() == 2);
  CHECK(model.steps == 4);
}

TEST_CASE("what manual optimization would ignore is refused") {
  const auto [mistake, place] = GENERATE(table<std::string, std::string>({
      {R"({"trainer": {"accumulate_grad_batches": 2}})",
       "trainer.accumulate_grad_batches"},
      {R"({"optimizer": {"name": "sgd"}})", "optimizer: would be ignored"},
      {R"({"regularizers": [{"name": "l2"}]})",
       "regularizers: cannot be applied"},
  }));
  TwoPlayers model;
  CHECK_THROWS_WITH(Trainer(quiet(mistake)).fit(model, ones(1)),
                    ContainsSubstring(place));
}

TEST_CASE("L-BFGS evaluates a batch as often as it needs") {
  struct Bowl : Scalar {
    std::vector<levin::Optimizer> configure_optimizers() override {
      return {{std::make_shared<torch::optim::LBFGS>(parameters()),
               named_parameters()}};
    }
  } model;
  model.step = [&](const Batch&) {
    return Step{.loss = (model.w - 7).square()};
  };
  Trainer(quiet()).fit(model, ones(1));
  CHECK(model.value() == near(7, 1e-6));
}

TEST_CASE("each manual step is clipped, after the loss scale is taken out") {
  const std::string precision = GENERATE("32-true", "16-mixed");
  TwoPlayers model;
  Trainer(
      quiet(
          R"({"trainer": {"gradient_clip_val": 2, "gradient_clip_algorithm": "value"}})")
          .with("trainer.precision", precision))
      .fit(model, loader_of("[1, 5]"));
  CHECK(model.value() == -(1 + 2));
  CHECK(model.v.item<double>() == 0.5 * (1 + 2));
}

TEST_CASE("a step in teardown is the optimizer's alone") {
  struct Late : TwoPlayers {
    void teardown(Run& run) override {
      run.optimizers()[0].step();
      steps_at_the_end = run.global_step();
    }
    int64_t steps_at_the_end = 0;
  } model;
  Trainer(quiet()).fit(model, ones(1));
  CHECK(model.steps_at_the_end == 2);
}
