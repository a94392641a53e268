#include "support/training.h"

using namespace testing;

TEST_CASE("a Stepper trains now, with plugins, accumulation and a scheduler") {
  levin::Registry registry;
  Scalar model;
  registry.add("pull", [&](const Batch&, const Tensor&, const auto&) {
    return levin::Term{.value = model.w + 5};
  });
  levin::Stepper stepper(model, descending(R"({
    "trainer": {"accumulate_grad_batches": 2, "max_epochs": 2},
    "lr_scheduler": {"name": "exponential", "options": {"gamma": 0.5}},
    "regularizers": [{"name": "pull", "weight": 2}]})"),
                         registry);

  CHECK(stepper.step({{"x", numbers("[1]")}}).loss_total() == 10);
  CHECK(model.value() == 0);
  stepper.step({{"x", numbers("[3]")}});
  CHECK(model.value() == -4);

  stepper.step({{"x", numbers("[4]")}});
  CHECK(stepper.end_epoch().at("train_loss") == near(-16.0 / 3));
  CHECK(model.value() == -10);
  CHECK(stepper.global_step() == 2);
  CHECK(stepper.run().optimizers()[0].lr() == 0.5);

  CHECK_FALSE(stepper.should_stop());
  stepper.end_epoch();
  CHECK(stepper.should_stop());
  stepper.finish();
  CHECK_THROWS_WITH(stepper.step({}), ContainsSubstring("has finished"));
}

TEST_CASE("a Stepper resumes in mid-window, with the program's own state") {
  const TempDir folder;
  const auto config = quiet(R"({"trainer": {"accumulate_grad_batches": 3}})");
  const auto play = [](levin::Stepper& stepper, int batches) {
    for (int i = 0; i < batches; ++i) {
      stepper.step({{"x", torch::randn({i + 1}, torch::kDouble)}});
    }
  };

  Scalar unbroken;
  levin::Stepper first(unbroken, config);
  play(first, 4);
  levin::StateDict own;
  own.set_text("level", "three");
  first.save(folder / "a.ckpt", own);
  play(first, 5);

  Scalar resumed;
  levin::Stepper second(resumed, config);
  CHECK(second.load(folder / "a.ckpt").text("level") == "three");
  play(second, 5);
  CHECK(resumed.value() == unbroken.value());
  CHECK(second.end_epoch().at("train_loss") ==
        first.end_epoch().at("train_loss"));

  const levin::Stepper third(
      resumed, config.with("trainer.resume", (folder / "a.ckpt").string()));
  CHECK(third.resumed_extra().text("level") == "three");
}

TEST_CASE("a Stepper goes on after a batch that threw") {
  Scalar model;
  model.w.detach().fill_(3);
  levin::Stepper stepper(
      model, descending(R"({"trainer": {"accumulate_grad_batches": 2}})"));
  const auto fail_twice = [&] {
    CHECK_THROWS_WITH(stepper.step({{"x", numbers("[1, 1, 1]") * NAN}}),
                      ContainsSubstring("the loss at step 0 is nan"));
    CHECK_THROWS_WITH(stepper.step({{"y", numbers("[1]")}}),
                      ContainsSubstring(R"("x")"));
  };

  // The failures come at the start of a window, and in the middle of it.
  fail_twice();
  stepper.step({{"x", numbers("[2]")}});
  fail_twice();
  CHECK(model.value() == 3);
  CHECK(stepper.global_step() == 0);

  // Only the two good batches count: in the gradient, the step and the log.
  stepper.step({{"x", numbers("[5, 5]")}});
  CHECK(model.value() == 3 - ((2 + 5 + 5) / 3.0));
  CHECK(stepper.global_step() == 1);
  CHECK(stepper.run().batch_index() == 1);
  CHECK(stepper.end_epoch().at("train_loss") == 3 * (2 + 5 + 5) / 3.0);
}

TEST_CASE("a window whose first backward threw starts anew") {
  struct Refusing : Scalar {
    void on_after_backward(Run&) override {
      if (std::exchange(refuses, false)) {
        throw std::runtime_error("refused");
      }
    }
    bool refuses = true;
  } model;
  levin::Stepper stepper(model, descending());
  CHECK_THROWS_WITH(stepper.step({{"x", numbers("[9]")}}), "refused");
  stepper.step({{"x", numbers("[1]")}});
  CHECK(model.value() == -1);
}

TEST_CASE("a Stepper and a Trainer on the same batches write the same run") {
  const auto config = [](const TempDir& root) {
    return descending_in(root, R"({
      "trainer": {"max_epochs": 2, "accumulate_grad_batches": 2,
                  "log_every_n_steps": 1, "gradient_clip_val": 3},
      "lr_scheduler": {"name": "plateau", "monitor": "train_loss",
                       "interval": "step", "options": {"mode": "max", "patience": 0}},
      "regularizers": [{"name": "l2", "weight": 0.1}],
      "callbacks": [{"name": "lr_monitor"}, {"name": "ema"}]})");
  };
  const auto data = loader_of("[1, 2, 3, 4, 5]");

  const TempDir trainer_root;
  Scalar fitted;
  Trainer(config(trainer_root)).fit(fitted, data);

  const TempDir stepper_root;
  Scalar stepped;
  levin::Stepper stepper(stepped, config(stepper_root));
  while (!stepper.should_stop()) {
    for (auto next = data.open({}); const auto batch = next();) {
      stepper.step(*batch);
    }
    stepper.end_epoch();
  }
  stepper.finish();

  CHECK(stepper.run().optimizers()[0].lr() < 1);
  CHECK(stepped.value() == fitted.value());
  CHECK(logged_rows(stepper_root / "version_0") ==
        logged_rows(trainer_root / "version_0"));
  CHECK(files_in(stepper_root / "version_0/checkpoints") ==
        files_in(trainer_root / "version_0/checkpoints"));
}
