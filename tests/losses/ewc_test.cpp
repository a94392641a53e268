// Terms with hooks, and resumes that add or drop a term.
#include "compile/twins.h"
#include "tagger.h"

using namespace testing;

namespace {

Options ewc_config(const std::string& kind) {
  Options config = in_float64(R"({
      "optimizer": {"options": {"lr": 0.3}}, "losses": [{"name": "cross_entropy"}],
      "regularizers": [{"name": "ewc", "weight": 2, "options": {"decay": 0.5, "steps": 2}}]})");
  if (kind == "exact") {
    return config;
  }
  return kind == "gaussian"
             ? config.with("regularizers[0].options.likelihood", kind)
             : config.with("regularizers[0].options.target_field", "y");
}

Batch task_of(const Options& peer, int64_t task) {
  return {{"x", peer.get<Tensor>("x")[task].flatten(0, 1)},
          {"y", peer.get<Tensor>("y")[task].flatten().to(torch::kLong)}};
}

void start_as_peer(Tagger& model, const Options& peer) {
  model.to(torch::kDouble);
  set_weights(*model.net, peer["start"]);
}

/// A penalty that grows with each epoch.
class Tightening : public levin::Extended<levin::Regularizer, levin::Hooks> {
 public:
  static constexpr std::string_view name() { return "tightening"; }

  void on_train_epoch_end(levin::Run& /*run*/) override { strength_ += 1; }

  levin::Term compute(const levin::Batch& /*data*/, const at::Tensor& output,
                      const levin::Context& /*context*/) override {
    return {.value = strength_ * output.square().mean()};
  }

  void save(levin::StateDict& state) const override {
    state.set_number("strength", strength_);
  }
  void load(const levin::StateDict& state) override {
    strength_ = state.number("strength");
  }

 private:
  double strength_ = 0;
};

}  // namespace

TEST_CASE("ewc follows its paper over three fits, each resumed from the last") {
  const std::string kind = GENERATE("exact", "empirical", "gaussian");
  const int64_t size = GENERATE(4, 2);
  const Options peer = expected("losses")["ewc_" + kind];
  const TempDir root;

  for (int64_t task = 0; task < 3; ++task) {
    Tagger model;
    start_as_peer(model, peer);
    Trainer(
        ewc_config(kind)
            .merged(json(
                R"({"trainer": {"resume": "auto", "enable_checkpointing": true}})"))
            .with("trainer.default_root_dir", root.path().string())
            .with("trainer.accumulate_grad_batches", std::to_string(4 / size))
            .with("trainer.max_epochs", std::to_string(task + 1)))
        .fit(model,
             levin::TensorLoader(task_of(peer, task), {.batch_size = size}));

    CHECK((weight_gap(*model.net, peer["end"]) < 1e-13) == (task == 2));
  }
}

TEST_CASE(
    "ewc under a Stepper resumes in the middle of a task, eagerly or "
    "compiled") {
  const Options peer = expected("losses")["ewc_exact"];
  const Options config =
      ewc_config("exact")
          .with("regularizers[0].options.task_epochs", "1")
          .with("trainer.compile", GENERATE("false", "strict"));
  const TempDir folder;

  for (int64_t step = 0; step < 6; ++step) {
    Tagger model;
    start_as_peer(model, peer);
    levin::Stepper stepper(model, config);
    if (step > 0) {
      stepper.load(folder / "last.ckpt");
    }

    const Batch task = task_of(peer, step / 2);
    stepper.step({{"x", task["x"].chunk(2)[step % 2]},
                  {"y", task["y"].chunk(2)[step % 2]}});
    if (step % 2 == 1) {
      stepper.end_epoch();
    }
    stepper.save(folder / "last.ckpt");

    CHECK((weight_gap(*model.net, peer["end"]) < 1e-13) == (step == 5));
  }
}

TEST_CASE("ewc's penalty is replayed, with the anchor of each task") {
  const Batch batch = task_of(expected("losses")["ewc_exact"], 0);
  check_compiles(Trial<Tagger>{
      .config = ewc_config("exact")
                    .with("regularizers[0].options.task_epochs", "1")
                    .to_json(),
      .program = [&](Session<Tagger>& session) {
        for (int step = 1; step < 60; ++step) {
          session.step(batch);
          if (step % 20 == 0) {
            session.stepper->end_epoch();
          }
        }
        CHECK(session.stepper->run().report().term("ewc").value() > 0);
      }});
}

TEST_CASE("ewc needs to know when a task ends") {
  Tagger model;
  CHECK_THROWS_WITH(levin::Stepper(model, ewc_config("exact").with(
                                              "trainer.max_epochs", "-1")),
                    ContainsSubstring("Set its task_epochs"));
}

TEST_CASE("a resume may add a term that has hooks, and drop it again") {
  const TempDir root;
  const auto fit = [&](int epochs, const char* regularizers) {
    Scalar model;
    Trainer(descending_in(root, R"({"trainer": {"resume": "auto"}})")
                .with("trainer.max_epochs", std::to_string(epochs))
                .with("regularizers", regularizers),
            levin::Registry().add<Tightening>())
        .fit(model, ones(1));
    return model.value();
  };
  constexpr const char* kTerm = R"([{"name": "tightening", "weight": 0.25}])";

  // The gradient is 1 + strength * w / 2.
  const CapturedErrors errors;
  CHECK(fit(1, "[]") == -1);
  CHECK(fit(2, kTerm) == -2);
  CHECK(fit(4, kTerm) == -1);
  CHECK(fit(5, "[]") == -2);
  CHECK_THAT(
      errors.text(),
      ContainsSubstring(
          "warning: regularizers: [] in the checkpoint, [tightening] now") &&
          ContainsSubstring(
              "warning: regularizers: [tightening] in the checkpoint, [] now"));
}

TEST_CASE("ewc takes a single logit for two classes") {
  class Logit : public Scalar {
   public:
    Logit() {
      offer("forward", [this](const Tensor& x) { return w * x; });
    }
  } model;
  levin::Stepper stepper(
      model,
      descending(
          R"({"regularizers": [{"name": "ewc", "weight": 0, "options": {"task_epochs": 1}}]})"));
  const Batch batch = {{"x", numbers("[1]")}};
  stepper.step(batch);
  stepper.end_epoch();
  stepper.step(batch);

  // F is p (1 - p) at the anchor of -1, and the weight is now 1 away from that.
  const double p = 1 / (1 + std::numbers::e);
  CHECK(stepper.step(batch).term("ewc").value() == near(p * (1 - p) / 2));
}
