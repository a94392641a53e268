// A step happens whole or not at all.
#include "compile/twins.h"
#include "support/training.h"

using namespace testing;

namespace {

/// It has every kind of state that a batch changes, and throws where it is
/// told.
class Fragile : public levin::Module {
 public:
  Fragile() { offer("critic", nn::Sequential(nn::Linear(3, 1))); }

  Step training_step(const Batch& batch) override {
    const Tensor logits = net->forward(batch["x"]);
    log("largest", logits.max(), {.on_epoch = true});
    logits.register_hook([this](const Tensor&) { reach("backward"); });
    reach("training_step");

    Step step{.loss = nn::functional::cross_entropy(logits, batch["y"]),
              .output = logits};
    step.extras.set("real", batch["x"].slice(1, 1));
    return step;
  }

  void on_train_epoch_start(Run&) override { reach("on_train_epoch_start"); }
  void on_train_batch_start(Run& run, const Batch& batch) override {
    run.log("rows", static_cast<double>(batch.size()),
            {.on_epoch = true, .reduce = levin::Reduction::kSum});
    reach("on_train_batch_start");
  }
  void on_term_start(Run&, std::string_view, double) override {
    reach("on_term_start");
  }
  void on_term_end(Run&, const levin::TermReport&) override {
    reach("on_term_end");
  }
  void on_before_zero_grad(Run&, levin::Optimizer&) override {
    reach("on_before_zero_grad");
  }
  void on_before_backward(Run&, const Tensor&) override {
    reach("on_before_backward");
  }
  void on_after_backward(Run&) override { reach("on_after_backward"); }
  void on_before_optimizer_step(Run&, levin::Optimizer&) override {
    reach("on_before_optimizer_step");
  }
  void on_train_batch_end(Run&, const Step&, const Batch&) override {
    reach("on_train_batch_end");
  }
  void on_log(Run&, int64_t, const levin::Results&) override {
    reach("on_log");
  }
  void on_train_epoch_end(Run&) override { reach("on_train_epoch_end"); }

  nn::Sequential net = register_module(
      "net", nn::Sequential(nn::Linear(4, 8), nn::BatchNorm1d(8), nn::Dropout(),
                            nn::Linear(8, 3)));
  std::string failing_place;

 private:
  void reach(const std::string& place) const {
    if (place == failing_place) {
      throw std::runtime_error("planned in " + place);
    }
  }
};

Options with_all_state(const std::string& mode) {
  return quiet(R"({
    "trainer": {"accumulate_grad_batches": 2, "gradient_clip_val": 0.5,
                "log_every_n_steps": 1},
    "lr_scheduler": {"name": "exponential", "interval": "step",
                     "options": {"gamma": 0.9}},
    "losses": [{"name": "adversarial", "options": {"adversary": "critic",
        "real_field": "real", "regularizers": [{"name": "gradient_penalty"}]}}],
    "metrics": [{"name": "accuracy"}]})")
      .with("trainer.compile", mode);
}

/// Trains on 24 batches. `change` runs in the place of the one at `position`.
struct Ending {
  Ending(const Options& config, int position,
         const std::function<void(Session<Fragile>&)>& change)
      : session(config, [](Fragile&) {}) {
    session.train(position);
    change(session);
    session.train(24 - session.steps);
    results = session.stepper->end_epoch();
  }

  void check_same_as(const Ending& other) const {
    CHECK(session.stepper->global_step() ==
          other.session.stepper->global_step());
    for (const auto& [name, value] : other.results) {
      CAPTURE(name);
      CHECK(results.at(name) == value);
    }
    check_same_bits(other.session.stepper->run().weights(),
                    session.stepper->run().weights());
  }

  Session<Fragile> session;
  levin::Results results;
};

void fail_at(Session<Fragile>& session, const std::string& place,
             const Batch& batch) {
  session.model->failing_place = place;
  CHECK_THROWS_WITH(session.stepper->step(batch),
                    ContainsSubstring("planned in " + place));
  session.model->failing_place = "";
}

/// The loss is the square root of w, whose slope at 0 is infinite.
void use_root(Scalar& model) {
  model.step = [&model](const Batch&) { return Step{.loss = model.w.sqrt()}; };
}

/// The loss is the sum of a vector, which a test can replace.
class Vector : public levin::Module {
 public:
  Step training_step(const Batch&) override { return {.loss = w.sum()}; }
  Tensor w = register_parameter("w", torch::zeros({4, 4}));
};

}  // namespace

TEST_CASE("a batch that fails before the update leaves no trace") {
  // An even position starts a window, and an odd one ends it.
  const auto [place, position] =
      GENERATE(table<std::string, int>({{"on_train_epoch_start", 0},
                                        {"on_train_batch_start", 0},
                                        {"on_train_batch_start", 17},
                                        {"training_step", 0},
                                        {"training_step", 17},
                                        {"on_term_start", 17},
                                        {"on_term_end", 0},
                                        {"on_term_end", 17},
                                        {"on_before_zero_grad", 16},
                                        {"on_before_backward", 17},
                                        {"backward", 16},
                                        {"backward", 17},
                                        {"on_after_backward", 16},
                                        {"on_after_backward", 17},
                                        {"on_before_optimizer_step", 1},
                                        {"on_before_optimizer_step", 17}}));
  const std::string mode = GENERATE("false", "strict");
  CAPTURE(place, position, mode);
  if (mode == "strict" && (place == "training_step" || place == "backward")) {
    return;  // a replay runs neither
  }

  const Ending expected(with_all_state(mode), position, [](auto&) {});
  const Ending found(with_all_state(mode), position, [&](auto& session) {
    fail_at(session, place, batch_for(99));
  });
  found.check_same_as(expected);
}

TEST_CASE("a batch whose hook fails after the update counts whole") {
  const auto [place, position] = GENERATE(table<std::string, int>(
      {{"on_train_batch_end", 4}, {"on_train_batch_end", 5}, {"on_log", 5}}));
  CAPTURE(place, position);
  const Ending expected(with_all_state("false"), position, [](auto&) {});
  const Ending found(with_all_state("false"), position, [&](auto& session) {
    fail_at(session, place, batch_for(session.steps++));
  });
  found.check_same_as(expected);
}

TEST_CASE("an epoch ends even if its last hook fails") {
  Session<Fragile> session(with_all_state("false"), [](Fragile&) {});
  session.train(3);
  session.model->failing_place = "on_before_optimizer_step";
  CHECK_THROWS(session.stepper->end_epoch());
  CHECK(session.stepper->run().current_epoch() == 0);

  session.model->failing_place = "on_train_epoch_end";
  CHECK_THROWS(session.stepper->end_epoch());
  CHECK(session.stepper->global_step() == 2);
  CHECK(session.stepper->run().current_epoch() == 1);
  CHECK(session.stepper->run().results().at("rows") == 3 * 6);
}

TEST_CASE("a failed batch leaves the gradients that a module adds up by hand") {
  struct ByHand : Scalar {
    bool automatic_optimization() const override { return false; }
    Step training_step(const Batch& batch) override {
      manual_backward((w * batch["x"]).sum());
      if (batch["x"].item<double>() == 100) {
        throw std::runtime_error("planned");
      }
      if (batch["x"].item<double>() == 2) {
        optimizers()[0].step();
        optimizers()[0].zero_grad();
      }
      return {};
    }
  } model;
  levin::Stepper stepper(model, descending());
  for (const double x : {1, 100, 2, 100, 2}) {
    const Batch batch = {{"x", numbers("[1]") * x}};
    if (x == 100) {
      CHECK_THROWS_WITH(stepper.step(batch), "planned");
    } else {
      stepper.step(batch);
    }
  }
  CHECK(model.value() == -(1 + 2 + 2));
}

TEST_CASE("a gradient that is not finite reaches no weight and no checkpoint") {
  const char* more = GENERATE(
      "{}", R"({"trainer": {"gradient_clip_val": 1}})",
      R"({"trainer": {"accumulate_grad_batches": 2, "compile": true}})");
  const auto type = GENERATE(torch::kFloat, torch::kDouble, torch::kBFloat16);
  CAPTURE(more, type);
  const TempDir root;
  Scalar model;
  model.to(type);
  use_root(model);

  CHECK_THROWS_WITH(Trainer(descending_in(root, more)).fit(model, ones(4)),
                    ContainsSubstring(R"(gradient of "w")") &&
                        ContainsSubstring("at step 0"));
  CHECK(model.value() == 0);
  CHECK(!fs::exists(root / "version_0/checkpoints/last.ckpt"));
}

TEST_CASE("a hook or clipping by value may make a gradient finite") {
  Scalar model;
  use_root(model);
  Trainer(descending(R"({"trainer": {"gradient_clip_val": 2,
                         "gradient_clip_algorithm": "value"}})"))
      .fit(model, ones(1));
  CHECK(model.value() == -2);
}

TEST_CASE("a parameter may change its shape, type or layout between steps") {
  const auto [name, data] = GENERATE(table<std::string, Tensor>(
      {{"larger", torch::zeros({300, 300})},
       {"smaller", torch::zeros({1, 4})},
       {"wider", torch::zeros({4, 4}, torch::kDouble)},
       {"narrower", torch::zeros({4, 4}, torch::kBFloat16)},
       {"transposed", torch::zeros({4, 4}).t()},
       {"with gaps", torch::zeros({4, 8}).slice(1, 0, 8, 2)}}));
  const bool saves_first = GENERATE(false, true);
  CAPTURE(name, saves_first);
  const Options config = quiet(R"({"callbacks": [{"name": "ema"}],
      "optimizer": {"name": "adam", "options": {"lr": 1}}})");
  const Batch batch = {{"x", numbers("[1]")}};
  const TempDir folder;
  const CapturedErrors notices;

  Vector model;
  levin::Stepper stepper(model, config);
  const levin::Report kept = stepper.step(batch);
  model.w.set_data(torch::empty_strided(data.sizes(), data.strides(),
                                        data.options().device(device()))
                       .zero_());
  if (saves_first) {
    stepper.save(folder / "resized.ckpt");
    stepper.load(folder / "resized.ckpt");
  }

  // Under a constant gradient, each of Adam's steps is its rate.
  stepper.step(batch);
  stepper.step(batch);
  CHECK(gap(model.w, data - 2) < (name == "narrower" ? 0.05 : 1e-5));
  CHECK(notices.text().empty() == (saves_first || data.numel() == 16));
  stepper.finish();
}

TEST_CASE("a resize that no optimizer can follow is a clear error") {
  struct Resizing : Vector {
    void on_after_backward(Run&) override {
      w.set_data(torch::zeros({300, 300}, w.options()));
    }
  } in_a_step;
  CHECK_THROWS_WITH(Trainer(quiet()).fit(in_a_step, ones(1)),
                    ContainsSubstring(R"("w" is float32[300, 300], but its)"));

  struct WithLibTorch : Vector {
    std::vector<levin::Optimizer> configure_optimizers() override {
      return {{std::make_shared<torch::optim::Adam>(parameters()),
               named_parameters()}};
    }
    void on_train_batch_end(Run&, const Step&, const Batch&) override {
      w.set_data(torch::zeros({1}, w.options()));
    }
  } with_libtorch;
  CHECK_THROWS_WITH(Trainer(quiet()).fit(with_libtorch, ones(2)),
                    ContainsSubstring("Adam has state for the shape [4, 4]"));
}

TEST_CASE("batch norm's error on one sample names the remedy") {
  Fragile model;
  CHECK_THROWS_WITH(
      Trainer(quiet()).fit(
          model, levin::TensorLoader(batch_for(0, 9), {.batch_size = 8})),
      ContainsSubstring("a single sample") && ContainsSubstring("drop_last"));
}

TEST_CASE("under L-BFGS, the adversary steps once in a batch") {
  struct WithLbfgs : Fragile {
    std::vector<levin::Optimizer> configure_optimizers() override {
      return {{std::make_shared<torch::optim::LBFGS>(net->parameters(), 0.01),
               named_parameters()}};
    }
    void on_term_end(Run&, const levin::TermReport&) override { ++evaluations; }
    int evaluations = 0;
  } model;
  levin::Stepper stepper(model, quiet(R"({"losses": [{"name": "adversarial",
      "options": {"adversary": "critic", "real_field": "real"}}]})"));
  stepper.step(batch_for(0));

  const TempDir folder;
  stepper.save(folder / "one.ckpt");
  CHECK(model.evaluations > 2);
  CHECK(levin::read_safetensors(
            folder /
            "one.ckpt")["levin/terms/adversarial/optimizer/state/0.bias/step"]
            .item<int>() == 1);
}

TEST_CASE("an optimizer's closure runs in the run's precision") {
  struct WithClosure : Probe {
    bool automatic_optimization() const override { return false; }
    Step training_step(const Batch& batch) override {
      optimizers()[0].step([&] {
        const Step own = classify(batch);
        type = own.output.scalar_type();
        manual_backward(own.loss);
        return own.loss;
      });
      return {};
    }
    at::ScalarType type = torch::kFloat;
  } model;
  levin::Stepper(model, quiet(R"({"trainer": {"precision": "bf16-mixed"}})"))
      .step(batch_for(0));
  CHECK(model.type == torch::kBFloat16);
}
