// early_stopping and ema.
#include "support/training.h"

using namespace testing;

TEST_CASE("early stopping counts checks without a gain") {
  using Losses = std::vector<double>;
  const auto [options, losses] = GENERATE(table<std::string, Losses>({
      {"{}", {1, 1, 1, 1}},
      {R"({"patience": 0})", {2, 1, 1}},
      {R"({"patience": 2, "min_delta": 0.5})", {3, 2.75, 2, 1.75, 1.5}},
      {R"({"patience": 1, "mode": "max"})", {1, 2, 1.5}},
      {R"({"stopping_threshold": 1})", {2, 1, 0.5}},
      {R"({"divergence_threshold": 5})", {5, 6}},
      {"{}", {1, NAN}},
  }));
  CAPTURE(options);
  const CapturedErrors notices;
  Scripted model(losses);
  Trainer(
      quiet(
          R"({"trainer": {"max_epochs": 99}, "callbacks": [{"name": "early_stopping"}]})")
          .with("callbacks[0].options", options)
          .with("callbacks[0].options.monitor", "val_loss"))
      .fit(model, ones(1), ones(1));
  CHECK(model.validations == losses.size());
}

TEST_CASE("a run that stopped early stays so, unless its patience is raised") {
  const TempDir root;
  const CapturedErrors notices;
  const auto epochs_with = [&](const char* patience) {
    Scripted model({1, 1, 1, 1});
    Trainer(
        descending_in(root, R"({"trainer": {"max_epochs": 99, "resume": "auto"},
              "callbacks": [{"name": "early_stopping", "options": {"monitor": "val_loss"}}]})")
            .with("callbacks[0].options.patience", patience))
        .fit(model, ones(1), ones(1));
    return model.validations;
  };
  CHECK(epochs_with("2") == 3);
  CHECK(epochs_with("2") == 0);
  CHECK(epochs_with("3") == 1);
}

TEST_CASE(
    "validation sees the average, training does not, and the fit leaves it") {
  const TempDir root;
  const auto config = descending_in(
      root, R"({"trainer": {"max_epochs": 2, "num_sanity_val_steps": 1},
      "callbacks": [{"name": "ema", "options": {"decay": 0.5}}]})");
  Scalar model;
  Trainer(config).fit(model, ones(2), ones(1));

  // The weight goes -1, -2, -3, -4, and its average -1, -1.5, -2.25, -3.125.
  CHECK(logged(root / "version_0", "train_loss") == std::vector{-0.5, -2.5});
  CHECK(logged(root / "version_0", "val_loss") == std::vector{-1.5, -3.125});
  CHECK(model.value() == -3.125);

  Scalar restored;
  Trainer later(config);
  later.restore(restored);
  CHECK(later.test(restored, ones(1)).at("test_loss") == -3.125);
}

TEST_CASE("validation before the first average sees the trained weights") {
  Scalar model;
  const auto results =
      Trainer(
          descending(
              R"({"callbacks": [{"name": "ema", "options": {"update_starting_at_step": 9}}]})"))
          .fit(model, ones(2), ones(1));
  CHECK(results.at("val_loss") == -2);
}
