#include <catch2/matchers/catch_matchers_exception.hpp>

#include "support/training.h"

using namespace testing;

TEST_CASE("a wrong config fails before any training, at its place") {
  const auto [mistake, message] = GENERATE(table<std::string, std::string>({
      {R"({"traner": {}})", R"(Did you mean "trainer")"},
      {R"({"trainer": {"max_epoch": 1}})", R"(Did you mean "max_epochs")"},
      {R"({"trainer": {"max_epochs": "many"}})",
       "trainer.max_epochs: expected"},
      {R"({"trainer": {"accumulate_grad_batches": 0}})",
       "trainer.accumulate_grad_batches: expected"},
      {R"({"trainer": {"max_time": "5 min"}})", "DD:HH:MM:SS"},
      {R"({"trainer": {"limit_train_batches": 0.1}})",
       "0.1 of 2 batches is less than one batch"},
      {R"({"trainer": {"val_check_interval": 3}})",
       "an epoch has only 2 batches"},
      {R"({"trainer": {"logger": "wandb"}})",
       R"(trainer.logger: no logger "wandb")"},
      {R"({"optimizer": {"options": {"rate": 1}}})", "optimizer.options.rate"},
      {R"({"lr_scheduler": {"name": "cosin"}})", R"(Did you mean "cosine")"},
      {R"({"regularizers": [{"name": "entrpy"}]})",
       R"(regularizers[0].name: no regularizer "entrpy". Did you mean "entropy"? Searched: )"},
      {R"({"regularizers": [{"name": "l2", "weight": -1}]})",
       "regularizers[0].weight: expected"},
      {R"({"regularizers": [{"name": "l2", "options": {"lamda": 1}}]})",
       "regularizers[0].options.lamda"},
      {R"({"metrics": [{"name": "accuracy", "weight": 1}]})",
       "metrics[0].weight"},
      {R"({"callbacks": [{"name": "early_stopping"}]})",
       "callbacks[0].options.monitor"},
  }));
  CAPTURE(mistake);
  Scalar model;
  CHECK_THROWS_WITH(Trainer(descending(mistake)).fit(model, ones(2), ones(1)),
                    ContainsSubstring(message));
  CHECK(model.value() == 0);
}

TEST_CASE("a wrong step says what it gave and where") {
  Scalar model;
  const auto fit = [&](std::function<Step(const Batch&)> step) {
    model.step = std::move(step);
    Trainer(descending()).fit(model, loader_of("[1, 2]", 2));
  };
  CHECK_THROWS_WITH(
      fit([](const Batch& batch) { return Step{.loss = batch["y"]}; }),
      ContainsSubstring("training_step, batch 0 of epoch 0") &&
          ContainsSubstring(R"(field "y")") && ContainsSubstring(R"("x")"));
  CHECK_THROWS_MATCHES(
      fit([](const Batch& batch) { return Step{.loss = batch["x"].sum(5)}; }),
      c10::IndexError,
      Catch::Matchers::MessageMatches(
          ContainsSubstring("in training_step, batch 0 of epoch 0")));
  CHECK_THROWS_WITH(
      fit([&](const Batch& batch) {
        return Step{.loss = model.w * batch["x"]};
      }),
      ContainsSubstring("[2]") && ContainsSubstring("expected a scalar"));
  CHECK_THROWS_WITH(
      fit([&](const Batch&) { return Step{.loss = model.w.detach()}; }),
      ContainsSubstring("does not depend on any parameter"));
  CHECK_THROWS_WITH(fit([&](const Batch&) { return Step{.output = model.w}; }),
                    ContainsSubstring("an output but no loss"));
  CHECK_THROWS_WITH(
      fit([&](const Batch&) { return Step{.loss = model.w, .weight = -1}; }),
      ContainsSubstring("weight"));
}

TEST_CASE("an empty loader is an error") {
  Scalar model;
  const levin::StreamLoader dry(
      [](const levin::Pass&) { return [] { return std::optional<Batch>(); }; });
  CHECK_THROWS_WITH(Trainer(quiet()).fit(model, ones(0)),
                    ContainsSubstring("the training loader is empty"));
  CHECK_THROWS_WITH(Trainer(quiet()).fit(model, dry),
                    ContainsSubstring("the training loader is empty"));
  CHECK_THROWS_WITH(Trainer(quiet()).fit(model, ones(1), ones(0)),
                    ContainsSubstring("the validation loader is empty"));
}

TEST_CASE("a loss or term that is not finite never reaches the parameters") {
  Scalar model;
  const levin::TensorLoader data(
      {{"x", torch::tensor({1.0, 2.0, double{NAN}}, torch::kDouble)}}, {});
  CHECK_THROWS_WITH(Trainer(descending()).fit(model, data),
                    ContainsSubstring("loss") && ContainsSubstring("step 2"));
  CHECK(model.value() == -3);

  levin::Registry registry;
  registry.add("cliff", [&](const Batch&, const Tensor&, const auto& context) {
    return levin::Term{.value = model.w *
                                (context.global_step() == 1 ? INFINITY : 0)};
  });
  CHECK_THROWS_WITH(
      Trainer(descending(R"({"regularizers": [{"name": "cliff"}]})"), registry)
          .fit(model, ones(3)),
      ContainsSubstring("cliff") && ContainsSubstring("step 1"));
  CHECK(model.value() == -4);
}

TEST_CASE("detect_anomaly names the operation whose gradient is NaN") {
  Scalar model;
  model.step = [&](const Batch&) { return Step{.loss = model.w.sqrt() * 0}; };
  const CapturedErrors warnings;
  CHECK_THROWS_WITH(
      Trainer(descending(R"({"trainer": {"detect_anomaly": true}})"))
          .fit(model, ones(1)),
      ContainsSubstring("SqrtBackward"));
  CHECK_FALSE(torch::autograd::AnomalyMode::is_enabled());
}

TEST_CASE("hooks hear of an exception, and then the caller does") {
  struct Listening : Scalar {
    void on_exception(Run&, const std::exception& error) override {
      heard = error.what();
    }
    void on_fit_end(Run&) override { heard = "the end"; }
    std::string heard;
  } model;
  model.step = [](const Batch&) -> Step { throw std::range_error("mine"); };
  CHECK_THROWS_AS(Trainer(quiet()).fit(model, ones(1)), std::range_error);
  CHECK(model.heard == "mine");
}
