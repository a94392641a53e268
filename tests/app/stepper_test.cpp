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
  levin::Stepper stepper(model, descending());
  CHECK_THROWS(stepper.step({{"x", numbers("[1]") * NAN}}));
  CHECK_THROWS(stepper.step({{"y", numbers("[1]")}}));
  stepper.step({{"x", numbers("[2]")}});
  CHECK(model.value() == -2);
  CHECK(stepper.end_epoch().at("train_loss") == 0);
}
