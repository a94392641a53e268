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
  // On a GPU, the error for a bad loss comes later.
  levin::Stepper stepper(
      model,
      on_cpu(descending(R"({"trainer": {"accumulate_grad_batches": 2}})")));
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

TEST_CASE("after load, a Stepper has only the state of the file") {
  /// It counts batches, and saves nothing until it has seen one.
  struct Count final : levin::Metric {
    static constexpr std::string_view name() { return "count"; }
    void update(const Batch&, const Step&) override { ++count; }
    Tensor compute(levin::Group&) override { return torch::tensor(count); }
    void reset() override { count = 0; }
    int64_t count = 0;
  };
  const TempDir folder;
  Scalar model;
  levin::Stepper stepper(model,
                         descending(R"({"metrics": [{"name": "count"}]})"),
                         levin::Registry().add<Count>());
  stepper.save(folder / "start.ckpt");

  stepper.run().request_stop();
  stepper.step({{"x", numbers("[1]")}});
  model.w.requires_grad_(false);
  REQUIRE(stepper.should_stop());

  stepper.load(folder / "start.ckpt");
  CHECK_FALSE(stepper.should_stop());
  CHECK_FALSE(stepper.run().report().total().defined());
  stepper.step({{"x", numbers("[2]")}});
  CHECK(model.value() == -2);
  CHECK(stepper.end_epoch().at("train_count") == 1);
}

TEST_CASE("a Stepper that loads the state of an early stop is stopped") {
  const TempDir folder;
  const auto config = descending(R"({"trainer": {"max_epochs": 9},
    "callbacks": [{"name": "early_stopping",
                   "options": {"monitor": "train_loss", "stopping_threshold": 1}}]})");
  const CapturedErrors notices;
  Scalar model;
  levin::Stepper stepper(model, config);
  stepper.step({{"x", numbers("[1]")}});
  stepper.end_epoch();
  REQUIRE(stepper.should_stop());
  stepper.save(folder / "a.ckpt");
  stepper.load(folder / "a.ckpt");
  CHECK(stepper.should_stop());
}

TEST_CASE("what a program logs between two steps is written") {
  const TempDir root;
  Scalar model;
  levin::Stepper stepper(model, descending_in(root));
  const Batch batch = {{"x", numbers("[1]")}};

  stepper.step(batch);
  stepper.run().log("return", 1);
  stepper.run().log("length", 8, {.on_epoch = true});
  stepper.step(batch);
  stepper.run().log("return", torch::tensor(3), {.on_step = true});
  CHECK(logged_rows(root / "version_0") ==
        std::vector<Row>{{{"epoch", 0}, {"step", 0}, {"return", 1}},
                         {{"epoch", 0}, {"step", 1}, {"return", 3}}});

  const auto results = stepper.end_epoch();
  CHECK(results.at("return") == 2);
  CHECK(results.at("length") == 8);
  stepper.run().log("return", 5);
  CHECK(logged(root / "version_0", "return").back() == 5);
}

TEST_CASE("a Stepper's checkpoint leaves the module's mode to the program") {
  const TempDir folder;
  Scalar model;
  levin::Stepper stepper(model, descending());
  model.eval();
  stepper.save(folder / "a.ckpt");
  model.train();
  stepper.load(folder / "a.ckpt");
  CHECK(model.is_training());
}
