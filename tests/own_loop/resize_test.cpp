#include "compile/twins.h"
#include "support/training.h"

using namespace testing;

namespace {

/// Its loss is a sum over rows, so each row trains as it would alone.
class Points : public levin::Module {
 public:
  explicit Points(std::string_view rows = "[[1, 2], [3, -1], [0.5, 4]]")
      : means(register_parameter("means", numbers(rows))) {}

  Step training_step(const Batch& batch) override {
    ++calls;
    return validation_step(batch);
  }
  Step validation_step(const Batch& batch) override {
    return {.loss = (means - batch["x"].mean()).square().sum(),
            .output = means.unsqueeze(0)};
  }

  Tensor means;
  Tensor other = register_parameter("other", numbers("[0]"));
  int calls = 0;
};

void take_steps(levin::Stepper& stepper, int count) {
  for (int i = 0; i < count; ++i) {
    stepper.step({{"x", numbers("[0.25]")}});
  }
}

/// Makes rows 2, 0, 0 and a new one of the model's three.
void shuffle_rows(levin::Run& run, const Points& model) {
  const Tensor from = torch::tensor({2, 0, 0, -1});
  const Tensor values =
      torch::cat({model.means.index_select(0, from.slice(0, 0, 3).to(device())),
                  placed("[[7, 8]]")});
  run.resize("means", values, from);
}

}  // namespace

TEST_CASE(
    "rows take their optimizer state, their average and their gradients "
    "along") {
  const std::string optimizer = GENERATE(
      R"({"name": "adam", "options": {"lr": 0.1, "amsgrad": true}})",
      R"({"name": "sgd", "options": {"lr": 0.1, "momentum": 0.9}})",
      R"({"name": "rmsprop", "options": {"momentum": 0.5, "centered": true}})",
      R"({"name": "adagrad"})", R"({"name": "lion", "options": {"lr": 0.1}})");
  const int window = GENERATE(1, 2);
  const Options config =
      quiet(R"({"callbacks": [{"name": "ema", "options": {"decay": 0.5}}]})")
          .with("optimizer", optimizer)
          .with("trainer.accumulate_grad_batches", std::to_string(window));
  CAPTURE(optimizer, window);

  Points unbroken("[[0.5, 4], [1, 2], [1, 2]]");
  levin::Stepper plain(unbroken, config);
  take_steps(plain, 10);

  Points model;
  levin::Stepper stepper(model, config);
  take_steps(stepper, 5);
  const Tensor with_history = model.means * 2;
  shuffle_rows(stepper.run(), model);
  take_steps(stepper, 5);

  CHECK(gap(model.means.slice(0, 0, 3), unbroken.means) < 1e-14);
  plain.finish();
  stepper.finish();
  CHECK(gap(model.means.slice(0, 0, 3), unbroken.means) < 1e-14);
}

TEST_CASE("a row from -1 starts afresh") {
  Points model;
  levin::Stepper stepper(
      model,
      quiet(
          R"({"optimizer": {"name": "sgd", "options": {"lr": 0.25, "momentum": 0.9}},
      "callbacks": [{"name": "ema", "options": {"decay": 0.5}}]})"));
  take_steps(stepper, 3);
  shuffle_rows(stepper.run(), model);
  take_steps(stepper, 1);

  // Without momentum it goes half way to 0.25, and its average half of that.
  CHECK(gap(model.means[3], numbers("[3.625, 4.125]")) == 0);
  stepper.finish();
  CHECK(gap(model.means[3], numbers("[5.3125, 6.0625]")) == 0);
}

TEST_CASE("optimizers that couple the rows go on after a resize") {
  Points model;
  levin::Stepper stepper(
      model,
      quiet().with(
          "optimizers",
          GENERATE(
              R"([{"name": "lbfgs", "options": {"lr": 0.1, "max_iter": 2}}])",
              R"([{"name": "muon", "parameters": "means", "options": {"lr": 0.1}}, {"name": "sgd"}])")));
  const auto loss = [&] {
    return (model.means - 0.25).square().sum().item<double>();
  };
  take_steps(stepper, 2);
  shuffle_rows(stepper.run(), model);

  const double before = loss();
  take_steps(stepper, 3);
  CHECK(loss() < 0.95 * before);
}

TEST_CASE("a checkpoint gives a new model the saved length") {
  const TempDir folder;
  const Options config = quiet(R"({"callbacks": [{"name": "ema"}]})");
  Points model;
  levin::Stepper stepper(model, config);
  take_steps(stepper, 2);
  stepper.save(folder / "short.ckpt");
  const Tensor before = model.means.detach().clone();
  shuffle_rows(stepper.run(), model);
  stepper.save(folder / "long.ckpt");
  const Tensor resized = model.means.detach().clone();
  take_steps(stepper, 2);

  SECTION("in a resume, also in the one after it") {
    for (int i = 0; i < 2; ++i) {
      Points fresh;
      levin::Stepper resumed(
          fresh,
          config.with("trainer.resume", (folder / "long.ckpt").string()));
      take_steps(resumed, 1);
      resumed.save(folder / "long.ckpt");
      CHECK((gap(fresh.means, model.means) == 0) == (i == 1));
    }
  }
  SECTION("in load_weights and restore") {
    Points loaded;
    levin::load_weights(loaded, folder / "long.ckpt");
    CHECK(gap(loaded.means, resized) == 0);

    Points restored;
    Trainer trainer(config);
    trainer.restore(restored, folder / "long.ckpt");
    CHECK(gap(restored.means, resized) == 0);
    CHECK(trainer.predict(restored, ones(1)).size(1) == 4);
  }
  SECTION("after a further run, and in a file of weights alone") {
    Points loaded;
    levin::load_weights(loaded, folder / "long.ckpt");
    levin::Stepper(loaded, config).save(folder / "further.ckpt");
    levin::save_weights(loaded, folder / "weights.safetensors");

    for (const char* file : {"further.ckpt", "weights.safetensors"}) {
      Points fresh;
      levin::load_weights(fresh, folder / file);
      CHECK(gap(fresh.means, resized) == 0);
    }
  }
  SECTION("from before the resize") {
    stepper.load(folder / "short.ckpt");
    CHECK(gap(model.means, before) == 0);
    take_steps(stepper, 1);
  }
  SECTION("but not if the file does not fit otherwise") {
    Points other;
    other.other.set_data(numbers("[0, 0]"));
    CHECK_THROWS_WITH(
        levin::load_weights(other, folder / "long.ckpt"),
        ContainsSubstring(R"("other" is float64[1] in the file)"));
    CHECK_THROWS(levin::Stepper(other, config).load(folder / "long.ckpt"));
    CHECK(other.means.size(0) == 3);
  }
}

TEST_CASE("a hook under a Trainer can resize, down to no rows and back") {
  class Growing : public Points {
    void on_train_batch_end(Run& run, const Step&, const Batch&) override {
      const int64_t rows = std::abs(run.global_step() - 2);
      run.resize("means", torch::zeros({rows, 2}),
                 torch::full({rows}, -1, torch::kLong));
    }
  } model;

  Trainer(quiet(R"({"callbacks": [{"name": "ema"}]})"))
      .fit(model, ones(5), ones(1));
  CHECK(model.means.size(0) == 3);
  CHECK(model.means.scalar_type() == torch::kDouble);
}

TEST_CASE("a compiled step follows a resize, even one that keeps the length") {
  check_compiles(Trial<Points>{.config = R"({"callbacks": [{"name": "ema"}]})",
                               .program = [](Session<Points>& session) {
                                 for (int step = 0; step < 60; ++step) {
                                   if (step == 20 || step == 40) {
                                     shuffle_rows(session.stepper->run(),
                                                  *session.model);
                                   }
                                   session.step({{"x", numbers("[0.25]")}});
                                 }
                               }});
}

TEST_CASE("a bad resize is an error that changes nothing") {
  class Hasty : public Points {
    void on_after_backward(Run& run) override {
      run.resize("means", means, {0, 1, 2});
    }
  } model;
  levin::Stepper stepper(model, quiet());
  Run& run = stepper.run();
  const Tensor rows = torch::zeros({2, 2});

  CHECK_THROWS_WITH(run.resize("mean", rows, {0, 1}),
                    ContainsSubstring(R"(Did you mean "means"?)"));
  CHECK_THROWS_WITH(
      run.resize("means", torch::zeros({2, 3}), {0, 1}),
      ContainsSubstring("expected rows like those of float64[3, 2]"));
  CHECK_THROWS_WITH(run.resize("means", rows, {0, 1, 2}),
                    ContainsSubstring("for each of the 2 new rows"));
  CHECK_THROWS_WITH(run.resize("means", rows, torch::zeros({2})),
                    ContainsSubstring("`from` is float32[2]"));
  CHECK_THROWS_WITH(
      run.resize("means", rows, {0, 3}),
      ContainsSubstring("from[1] is 3, expected -1 or one of the 3 old rows"));
  CHECK_THROWS_WITH(take_steps(stepper, 1),
                    ContainsSubstring("Resize between two training batches"));
  CHECK(gap(model.means, Points().means) == 0);
}
