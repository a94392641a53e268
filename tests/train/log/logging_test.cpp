#include "support/training.h"

using namespace testing;
using levin::Reduction;

TEST_CASE("log() reduces over the epoch by each batch's weight") {
  Scalar model;
  model.step = [&](const Batch& batch) {
    const auto value = batch["x"].mean();
    model.log("mean", value);
    model.log("even", value, {.weight = 1});
    model.log("sum", value, {.reduce = Reduction::kSum});
    model.log("min", value, {.reduce = Reduction::kMin});
    model.log("max", value.item<double>(), {.reduce = Reduction::kMax});
    return Step{.loss = value};
  };
  const auto results =
      Trainer(quiet()).validate(model, loader_of("[1, 2, 3, 10]", 3));
  CHECK(results.at("val_loss") == 4);
  CHECK(results.at("mean") == 4);
  CHECK(results.at("even") == 6);
  CHECK(results.at("sum") == 12);
  CHECK(results.at("min") == 2);
  CHECK(results.at("max") == 10);
  CHECK_THROWS_WITH(results.at("maen"),
                    ContainsSubstring(R"(Did you mean "mean")"));
}

TEST_CASE("an epoch's sum is kept in float64") {
  Scalar model;
  model.step = [&](const Batch& batch) {
    model.log("sum", batch["x"].to(torch::kFloat), {.reduce = Reduction::kSum});
    return Step();
  };
  CHECK(Trainer(quiet())
            .validate(model, loader_of("[16777216, 1, 1]"))
            .at("sum") == 16777218);
}

TEST_CASE("on_step and on_epoch choose the rows and the names") {
  const TempDir root;
  Scalar model;
  model.step = [&](const Batch& batch) {
    model.log("plain", batch["x"]);
    model.log("both", batch["x"], {.on_step = true, .on_epoch = true});
    model.log("late", batch["x"], {.on_step = false});
    return Step{.loss = model.w * 1};
  };
  Trainer(descending_in(root, R"({"trainer": {"log_every_n_steps": 2}})"))
      .fit(model, loader_of("[1, 2, 3, 6]"));

  const auto run = root / "version_0";
  CHECK(logged(run, "step") == std::vector<double>{1, 3, 3});
  CHECK(logged(run, "plain") == std::vector<double>{2, 6});
  CHECK(logged(run, "both_step") == std::vector<double>{2, 6});
  CHECK(logged(run, "both_epoch") == std::vector<double>{3});
  CHECK(logged(run, "late") == std::vector<double>{3});
}

TEST_CASE("a wrong call of log() is an error") {
  Scalar model;
  const auto fit = [&](const std::function<void()>& logging) {
    model.step = [&](const Batch&) {
      logging();
      return Step{.loss = model.w * 1};
    };
    Trainer(quiet()).fit(model, ones(2));
  };
  CHECK_THROWS_WITH(fit([&] { model.log("a", torch::ones({2})); }),
                    ContainsSubstring("expected a scalar"));
  CHECK_THROWS_WITH(fit([&] { model.log("a\nb", 1); }),
                    ContainsSubstring("control characters"));
  CHECK_THROWS_WITH(fit([&] { model.log("step", 1); }),
                    ContainsSubstring("a column that Levin writes"));
  CHECK_THROWS_WITH(fit([&] { model.log("train_loss", 1); }),
                    ContainsSubstring("Levin logs this name itself"));
  CHECK_THROWS_WITH(
      fit([&] { model.log("a", 1, {.on_step = false, .on_epoch = false}); }),
      ContainsSubstring("both false"));
}
