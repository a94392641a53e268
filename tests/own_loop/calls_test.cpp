// The Stepper's add_callback, log, validate and predict.
#include "compile/twins.h"
#include "support/training.h"

using namespace testing;

namespace {

class Counter : public levin::Callback {
 public:
  void setup(Run&) override { calls += "setup "; }
  void on_load_checkpoint(Run&, const levin::StateDict&) override {
    calls += "load ";
  }
  void on_fit_start(Run&) override { calls += "fit "; }
  void on_train_start(Run&) override { calls += "train "; }
  void on_train_epoch_start(Run&) override { calls += "epoch "; }
  void on_after_backward(Run&) override { ++batches; }
  void on_validation_end(Run&) override { calls += "validated "; }
  void on_predict_batch_end(Run&, const Step&, const Batch&) override {
    calls += "predicted ";
  }

  void save(levin::StateDict& state) const override {
    state.set_integer("batches", batches);
  }
  void load(const levin::StateDict& state) override {
    batches = state.integer("batches");
  }

  std::string calls;
  int64_t batches = 0;
};

Batch one() {
  return {{"x", numbers("[1]")}};
}

}  // namespace

TEST_CASE(
    "a callback that is added late gets the hooks it missed, even in a "
    "compiled run") {
  Probe model;
  levin::Stepper stepper(model, quiet(R"({"trainer": {"compile": "strict"}})"));
  const auto counter = std::make_shared<Counter>();
  for (int step = 0; step < 30; ++step) {
    if (step == 10) {
      stepper.add_callback(counter);
    }
    stepper.step(batch_for(step));
  }

  CHECK(counter->calls == "setup fit train epoch ");
  CHECK(counter->batches == 20);
  CHECK(model.calls < 15);
  CHECK_THROWS_WITH(stepper.add_callback(nullptr),
                    ContainsSubstring("is null"));
}

TEST_CASE(
    "an added callback gets its state from the checkpoint that was resumed") {
  const TempDir root;
  const Options config =
      descending_in(root, R"({"trainer": {"resume": "auto"}})");
  const CapturedErrors errors;

  for (const int64_t total : {3, 6}) {
    Scalar model;
    levin::Stepper stepper(model, config);
    const auto counter = std::make_shared<Counter>();
    stepper.add_callback(counter);
    for (int i = 0; i < 3; ++i) {
      stepper.step(one());
    }
    stepper.finish();

    CHECK(counter->batches == total);
    CHECK(counter->calls ==
          (total == 3 ? "setup fit train epoch " : "setup load fit train "));
  }
  CHECK(errors.text().empty());
}

TEST_CASE("log writes a row now, at the program's own step") {
  const TempDir root;
  Scalar model;
  levin::Stepper stepper(model, descending_in(root));
  stepper.step(one());

  stepper.log("episode_return", 12.5, /*step=*/4321);
  stepper.log("wins", 7.5);

  const auto rows = logged_rows(root / "version_0");
  REQUIRE(rows.size() == 2);
  CHECK(rows[0] == Row{{"episode_return", 12.5}, {"epoch", 0}, {"step", 4321}});
  CHECK(rows[1] == Row{{"wins", 7.5}, {"epoch", 0}, {"step", 0}});
  CHECK_THROWS_WITH(stepper.log("step", 1, 1),
                    ContainsSubstring("the name of a column"));

  stepper.log("episode_return", 2.5, 5000);
  CHECK(stepper.end_epoch().at("episode_return_epoch") == 7.5);
  CHECK_THROWS_WITH(stepper.log("a", 1, -1),
                    ContainsSubstring("the step is -1"));
}

TEST_CASE("a program cannot log under the name of the loss or of a term") {
  Scalar model;
  levin::Stepper stepper(
      model, descending(R"({"regularizers": [{"name": "l2", "weight": 0}]})"));
  for (const auto* name : {"train_loss", "train_l2", "train_l2/weight"}) {
    CHECK_THROWS_WITH(stepper.log(name, 1),
                      ContainsSubstring("Levin logs this name itself"));
  }

  stepper.log("train_l2_norm", 3);
  stepper.step(one());
  CHECK(stepper.end_epoch().at("train_l2_norm") == 3);
}

TEST_CASE(
    "validate and predict use the weight average, and leave training as it "
    "was") {
  Scalar model;
  levin::Stepper stepper(
      model,
      descending(R"({"callbacks": [{"name": "ema", "options": {"decay": 0.5}}],
      "metrics": [{"name": "mean_absolute_error", "options": {"target_field": "x"}}]})"));
  const auto counter = std::make_shared<Counter>();
  stepper.add_callback(counter);
  model.step = [&model, inner = model.step](const Batch& batch) {
    model.log("is_training", model.is_training() ? 1 : 0);
    return inner(batch);
  };
  stepper.step(one());
  stepper.step(one());

  // The weight has been -1 and -2, so the average is -1.5.
  const levin::Results results = stepper.validate(loader_of("[1, 2, 6]", 2));
  CHECK(results.at("val_loss") == near(-4.5));
  CHECK(results.at("val_mean_absolute_error") == near(7.5));
  CHECK(results.at("is_training") == 0);
  CHECK(stepper.validate(loader_of("[2]")).at("val_mean_absolute_error") ==
        near(5));

  const Tensor output = stepper.predict({{"x", numbers("[2, 4]")}});
  CHECK(gap(output, numbers("[-3, -6]")) == 0);
  CHECK(output.device() == device());
  CHECK_FALSE(output.requires_grad());

  CHECK(counter->calls ==
        "setup fit train epoch validated validated predicted ");
  CHECK(model.is_training());
  stepper.step(one());
  CHECK(model.value() == -3);
  CHECK(stepper.end_epoch().at("is_training") == 1);
}

TEST_CASE("early stopping and checkpoints act on a Stepper's validations") {
  const TempDir root;
  Scripted model({3, 1, 2, 2, 0});
  levin::Stepper stepper(model, descending_in(root, R"({"callbacks": [
      {"name": "early_stopping", "options": {"monitor": "val_loss", "patience": 2}},
      {"name": "model_checkpoint", "options": {"monitor": "val_loss", "filename": "best"}}]})"));
  while (!stepper.should_stop()) {
    stepper.step(one());
    stepper.validate(ones(1));
  }

  CHECK(stepper.global_step() == 4);
  CHECK(saved_weight(root / "version_0/checkpoints/best.ckpt") == -2);
  CHECK(logged(root / "version_0", "val_loss") ==
        std::vector<double>{3, 1, 2, 2});
}

TEST_CASE(
    "a validation or a prediction that fails leaves the trained weights") {
  Scalar model;
  levin::Stepper stepper(model,
                         descending(R"({"callbacks": [{"name": "ema"}]})"));
  stepper.step(one());
  stepper.step(one());

  const Batch bad = {{"other", numbers("[1]")}};
  CHECK_THROWS(stepper.predict(bad));
  CHECK_THROWS(stepper.validate(levin::TensorLoader(bad, {})));
  CHECK(model.value() == -2);
  CHECK(model.is_training());

  model.step = [&](const Batch& batch) {
    return Step{.loss = stepper.predict(batch)};
  };
  CHECK_THROWS_WITH(
      stepper.step(one()),
      ContainsSubstring(
          "Stepper::predict cannot be called from a step or a hook"));

  model.step = [&](const Batch& batch) {
    stepper.step(batch);
    return Step{};
  };
  CHECK_THROWS_WITH(stepper.step(one()),
                    ContainsSubstring("Stepper::step cannot be called from"));
  CHECK(model.value() == -2);
}

TEST_CASE(
    "predictions between compiled steps are replayed too, with the eager "
    "bits") {
  std::vector<Tensor> outputs;
  int calls = 0;
  check_compiles(Trial<>{
      .set_up =
          [](Probe& model) {
            model.step = [](Probe& self, const Batch& batch) {
              return self.classify(
                  {{"x", self.dropout(batch["x"])}, {"y", batch["y"]}});
            };
          },
      .program =
          [&](Session<Probe>& session) {
            for (int i = 0; i < 30; ++i) {
              session.train(1);
              outputs.push_back(session.stepper->predict(batch_for(i, 1)));
            }
            calls = session.model->validation_calls;
          }});

  CHECK(calls < 10);
  const auto halves = torch::cat(outputs).chunk(2);
  CHECK(gap(halves[0], halves[1]) == 0);
}

TEST_CASE("a save from a hook waits until the state is whole") {
  class Saving : public Scalar {
   public:
    void on_validation_epoch_end(Run&) override { stepper->save(file); }

    levin::Stepper* stepper = nullptr;
    fs::path file;
  } model;
  const TempDir folder;
  levin::Stepper stepper(model,
                         descending(R"({"callbacks": [{"name": "ema"}]})"));
  model.stepper = &stepper;
  model.file = folder / "best.ckpt";
  stepper.step(one());
  stepper.step(one());

  stepper.validate(ones(1));
  CHECK(saved_weight(model.file) == -2);
}

TEST_CASE("a validation takes a loss's weight at the current step") {
  Scalar model;
  model.step = [&model](const Batch& batch) {
    return Step{.output = (0 * model.w) + (3 * batch["x"])};
  };
  levin::Stepper stepper(
      model,
      descending(
          R"({"losses": [{"name": "l1_loss", "options": {"target_field": "x"},
      "weight": {"name": "warmup", "options": {"to": 1, "steps": 4}}}]})"));
  stepper.step(one());

  CHECK(stepper.validate(ones(1)).at("val_loss") == 0.5);
}
