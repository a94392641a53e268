// What the mlflow logger sends, and to which run.
#include <csignal>

#include "loggers/mlflow_setup.h"

using namespace testing;

TEST_CASE_METHOD(MlflowSetup, "MLflow gets a fit, and the test after it") {
  server.start();
  const std::string text = "<b>λ</b>\n\"two\"";
  const Outcome outcome = run_program(
      config(R"({"experiment_name": "a&b \"c\"", "run_name": "first\n",
                 "tags": {"team": "vision"}})")
          .with("model.text", Json(text).dump())
          .with("regularizers", R"([{"name": "l2", "weight": 0.5}])"),
      {"fit", "test"});
  REQUIRE(outcome.status == 0);
  CHECK(outcome.err.empty());

  const MockRun run = only_run();
  CHECK(run.experiment == "a&b \"c\"");
  CHECK(run.name == "first\n");
  CHECK(run.status == "FINISHED");
  CHECK(run.tags.at("team") == "vision");
  CHECK(run.params.at("regularizers.0.weight") == "0.5");
  CHECK(run.params.at("optimizer.name") == "sgd");
  CHECK(run.params.at("trainer.accumulate_grad_batches") == "1");

  CHECK(run.steps("third") == steps_until(4));
  CHECK(run.metrics.at("third")[2]["value"] == 2.0 / 3);
  CHECK(run.metrics.at("odd")[0]["value"] == "NaN");
  CHECK(run.metrics.at("odd")[1]["value"] == "Infinity");
  CHECK(run.metrics.at("odd")[2]["value"] == "-Infinity");
  CHECK(run.metrics.at("test_loss")[0]["value"] == 7);
  CHECK(run.artifacts.at("texts/sample/fit_00000000.txt") == text);
  CHECK(run.artifacts.at("images/picture/fit_00000000.png")
            .starts_with("\x89PNG"));
}

TEST_CASE_METHOD(MlflowSetup, "batches stay within MLflow's limits") {
  server.start();
  Json model;
  Json tags;
  for (int i = 0; i < 250; ++i) {
    // Each quote takes more than one byte of JSON.
    model["key" + std::to_string(i)] = std::string(i < 125 ? 7000 : 1, '"');
    tags["tag" + std::to_string(i)] = std::string(i < 125 ? 9000 : 1, '"');
  }
  Scalar scalar;
  levin::Stepper stepper(
      scalar, config(Json{{"tags", tags}}.dump()).with("model", model.dump()));
  scalar.step = [&](const Batch& batch) {
    for (int i = 0; i < 1500; ++i) {
      stepper.run().log("value" + std::to_string(i), i);
    }
    return Step{.loss = (scalar.w * batch["x"]).mean()};
  };
  take_step(stepper);
  take_step(stepper);
  stepper.finish();

  const MockRun run = only_run();
  CHECK(messages.warnings.empty());
  for (int i = 0; i < 250; ++i) {
    CHECK(run.params.at("model.key" + std::to_string(i)).size() ==
          (i < 125 ? 6000 : 1));
    CHECK(run.tags.at("tag" + std::to_string(i)).size() ==
          (i < 125 ? 8000 : 1));
  }
  for (int i = 0; i < 1500; ++i) {
    CHECK(run.steps("value" + std::to_string(i)) == steps_until(2));
  }
  CHECK(server.requests().size() < 30);
}

TEST_CASE_METHOD(MlflowSetup, "names that MLflow would refuse stay apart") {
  server.start();
  const std::string many(300, 'x');
  const std::vector<std::string> names = {
      "acc@5", "acc#5", "acc_5",    "/a",       "a//b",      "../a",
      "a/.",   "a→b",   many + "1", many + "2", "λ/損失 1:2"};
  Scalar model;
  levin::Stepper stepper(model, config());
  for (double index = 0; const std::string& name : names) {
    stepper.run().log(name, index++);
    stepper.run().log_text(name, "first");
    stepper.run().log_text(name, "second");
  }
  stepper.finish();

  const MockRun run = only_run();
  CHECK(messages.warnings.empty());
  CHECK(run.metrics.size() == names.size() + 1);  // and the epoch
  CHECK(run.metrics.at("acc_5")[0]["value"] == 2);
  CHECK(run.metrics.at("λ/損失 1:2")[0]["value"] == 10);
  CHECK(run.artifacts.size() == 2 * names.size());
  CHECK(run.artifacts.at("texts/acc_5/fit_00000000_1.txt") == "second");
}

TEST_CASE_METHOD(MlflowSetup, "MLflow learns how a run has ended") {
  server.start();
  Scalar model;
  const Batch wrong = {{"y", numbers("[1]")}};

  SECTION("a fit fails, and a validation does not hide that") {
    Trainer trainer(config());
    CHECK_THROWS(trainer.fit(model, levin::TensorLoader(wrong, {})));
    trainer.validate(model, ones(1));
    CHECK(only_run().steps("val_loss").size() == 1);
    CHECK(only_run().status == "FAILED");
  }
  SECTION("a Stepper gets over a failed step, and is not finished") {
    {
      levin::Stepper stepper(model, config());
      CHECK_THROWS(stepper.step(wrong));
      take_step(stepper);
      stepper.run().log_text("last", "words");
    }
    CHECK(only_run().steps("train_loss_step") == steps_until(1));
    CHECK(only_run().artifacts.size() == 1);
    CHECK(only_run().status == "FINISHED");
  }
  SECTION("the program's exception ends a Stepper") {
    CHECK_THROWS([&] {
      levin::Stepper stepper(model, config());
      take_step(stepper);
      throw std::runtime_error("the simulation diverged");
    }());
    CHECK(only_run().status == "FAILED");
  }
}

TEST_CASE_METHOD(MlflowSetup, "a new fit is a new run, and a resume is not") {
  server.start();
  fit(config());
  fit(config().with("trainer.resume", "auto").with("trainer.max_epochs", "2"));

  const MockRun run = only_run();
  CHECK(run.steps("train_loss_step") == steps_until(6));
  CHECK(run.params.at("trainer.max_epochs") == "1");
  CHECK(run.tags.at("resumed.trainer.max_epochs") == "2");
  CHECK(run.status == "FINISHED");
  CHECK(messages.warnings.empty());

  fit(config());
  CHECK(server.runs().size() == 2);
}

TEST_CASE_METHOD(MlflowSetup, "a Stepper that loads goes on in the same run") {
  server.start();
  Scalar model;
  {
    levin::Stepper stepper(model, config());
    take_step(stepper);
    stepper.save(root / "one.ckpt");
    take_step(stepper);  // the second Stepper takes this step again
  }
  levin::Stepper stepper(model, config());
  stepper.load(root / "one.ckpt");
  take_step(stepper);
  take_step(stepper);
  stepper.finish();
  CHECK(only_run().steps("train_loss_step") == steps_until(3));
}

TEST_CASE_METHOD(MlflowSetup, "a killed run goes on, with each value once") {
  const bool is_down_at_first = GENERATE(false, true);
  const Options settings = config().merged(
      json(R"({"trainer": {"max_epochs": 3, "resume": "auto"}})"));
  if (!is_down_at_first) {
    server.start();
    REQUIRE(run_program(settings, {"fit", "--model.fail_at=7"}).status == 1);
    CHECK(only_run().status == "FAILED");
  }
  REQUIRE(run_program(settings, {"fit", "--model.kill_at=10"}).status ==
          -SIGKILL);
  if (is_down_at_first) {
    server.start();
  }
  REQUIRE(run_program(settings, {"fit"}).status == 0);
  REQUIRE(run_program(settings, {"test"}).status == 0);

  const MockRun run = only_run();
  CHECK(run.steps("third") == steps_until(12));
  CHECK(run.steps("odd") == steps_until(12));
  CHECK(run.steps("test_loss").size() == 1);
  CHECK(run.status == "FINISHED");
}

TEST_CASE_METHOD(MlflowSetup, "only rank 0 talks to MLflow") {
  server.start();
  const Options settings = on_cpu(config()).merged(json(
      R"({"model": {"text": "a"}, "trainer": {"devices": 2, "resume": "auto"}})"));
  REQUIRE(run_program(settings, {"fit"}).status == 0);
  REQUIRE(run_program(settings, {"fit", "--trainer.max_epochs=2"}).status == 0);

  CHECK(only_run().steps("third") == steps_until(8));
  CHECK(server.requests("runs/search").size() == 2);
  CHECK(server.requests(".txt").size() == 2);
}
