// Optimizers and schedulers that a program writes itself.
#include <levin/optim/optimizer_parts.h>

#include "support/training.h"

using namespace testing;

namespace {

/// SGD with momentum, which knows nothing of groups, schedulers or skipping.
class HeavyBall final : public levin::UpdateRule {
 public:
  static constexpr std::string_view name() { return "heavy_ball"; }

  explicit HeavyBall(const Options& options)
      : momentum_(options.get("momentum", 0.5)),
        is_elementwise_(options.get("elementwise", true)) {}

  double default_lr() const override { return 1; }
  bool is_elementwise() const override { return is_elementwise_; }

  levin::NamedTensors initial_state(const Tensor& weight) const override {
    return {{"sum", torch::zeros_like(weight)}};
  }

  void update(levin::Update& update) override {
    for (size_t i = 0; i < update.parameters().size(); ++i) {
      const Tensor& sum = update.state("sum")[i];
      sum.mul_(momentum_).add_(update.gradients()[i]);
      update.parameters()[i].sub_(sum, update.lr());
    }
  }

 private:
  double momentum_;
  bool is_elementwise_;
};

/// Divides the rate by a count of its own.
class Harmonic final : public levin::UpdateRule {
 public:
  static constexpr std::string_view name() { return "harmonic"; }

  explicit Harmonic(const Options& options) { options.get("momentum", 0.0); }

  void update(levin::Update& update) override {
    ++count_;
    update.parameters()[0].sub_(update.gradients()[0], update.lr() / count_);
  }
  void save(levin::StateDict& state) const override {
    state.set_number("count", count_);
  }
  void load(const levin::StateDict& state) override {
    count_ = state.number("count");
  }

 private:
  double count_ = 0;
};

/// Falls in a line, over "steps" or else over the rest of the fit.
class Slope final : public levin::LrCurve {
 public:
  static constexpr std::string_view name() { return "slope"; }

  explicit Slope(const Options& options)
      : steps_(options.find<int64_t>("steps")) {}

  double lr(const levin::CurveQuery& query) const override {
    const auto steps = static_cast<double>(steps_ ? *steps_ : query.length());
    return query.initial_lr * (1 - (static_cast<double>(query.count) / steps));
  }

 private:
  std::optional<int64_t> steps_;
};

/// The rate is the sum of the monitored values.
class Tally final : public levin::LrCurve {
 public:
  static constexpr std::string_view name() { return "tally"; }

  bool needs_monitor() const override { return true; }
  void observe(double value) override { sum_ += value; }
  double lr(const levin::CurveQuery& /*query*/) const override { return sum_; }

  void save(levin::StateDict& state) const override {
    state.set_number("sum", sum_);
  }
  void load(const levin::StateDict& state) override {
    sum_ = state.number("sum");
  }

 private:
  double sum_ = 1;
};

levin::Registry own_plugins() {
  levin::Registry registry;
  registry.add<HeavyBall>().add<Harmonic>().add<Slope>().add<Tally>();
  return registry;
}

double weight_after_fit(const Options& config) {
  Scalar model;
  Trainer(config, own_plugins()).fit(model, loader_of("[1, 2, -1, 3, 1, 2]"));
  return model.value();
}

/// The rate before each step of a Stepper.
std::vector<double> rates_under(const std::string& scheduler, int steps = 20) {
  Scalar model;
  levin::Stepper stepper(model,
                         descending()
                             .with("lr_scheduler", scheduler)
                             .with("trainer.max_steps", std::to_string(steps)),
                         own_plugins());
  std::vector<double> rates;
  while (!stepper.should_stop()) {
    rates.push_back(stepper.run().optimizers()[0].lr());
    stepper.step({{"x", numbers("[1]")}});
  }
  return rates;
}

}  // namespace

TEST_CASE("one_cycle cycles a plugin's momentum, as it does sgd's") {
  const Options config = quiet(
      R"({"lr_scheduler": {"name": "one_cycle", "options": {"max_lr": 1}}})");
  const double cycled =
      weight_after_fit(config.with("optimizer.name", "heavy_ball"));
  CHECK(cycled == near(weight_after_fit(config.with("optimizer.name", "sgd"))));
  CHECK(cycled !=
        weight_after_fit(
            config.with("optimizer.name", "heavy_ball")
                .with("lr_scheduler.options.cycle_momentum", "false")));
}

TEST_CASE("a rule's own state survives a resume and a change of its momentum") {
  const Tensor weight = placed("0");
  weight.mutable_grad() = placed("6");
  const auto make = [&] {
    return own_plugins().create_optimizer(
        json(R"({"name": "harmonic", "options": {"lr": 1}})"), {{"w", weight}});
  };
  levin::Optimizer first = make();
  first.step();
  levin::StateDict state;
  first.save(state);

  levin::Optimizer second = make();
  second.load(state);
  second.step();
  CHECK(second.parts().algorithm->set_momentum(0, 0.3));
  second.step();
  CHECK(weight.item<double>() == -(6 + 3 + 2));
}

TEST_CASE("a skipped step changes nothing, whatever the rule") {
  const std::string spec = GENERATE(
      R"({"name": "heavy_ball"})",
      R"({"name": "heavy_ball", "options": {"elementwise": false}})",
      R"({"name": "harmonic"})",
      R"({"name": "sgd", "options": {"momentum": 0.9, "dampening": 0.5}})",
      R"({"name": "rmsprop", "options": {"momentum": 0.5, "centered": true}})",
      R"({"name": "adagrad", "options": {"lr_decay": 1, "weight_decay": 0.1}})",
      R"({"name": "lion", "options": {"weight_decay": 1}})",
      R"({"name": "muon"})");
  CAPTURE(spec);
  const auto weight_after = [&](const std::vector<double>& gradients) {
    Tensor weight = placed("[[1, 2], [3, 5]]");
    const auto optimizer =
        own_plugins().create_optimizer(json(spec), {{"w", weight}});
    for (const double gradient : gradients) {
      weight.mutable_grad() = placed("[[1, -1], [2, 3]]") * gradient;
      optimizer.parts().algorithm->step_unless(
          torch::full({}, std::isfinite(gradient) ? 0.0 : 1.0, device()));
    }
    return weight;
  };
  const Tensor unbroken = weight_after({1, -3, 2});
  CHECK(gap(unbroken, weight_after({})) > 0);
  CHECK(gap(unbroken, weight_after({NAN, 1, INFINITY, -3, NAN, 2})) == 0);
}

TEST_CASE("an Optimizer that is made inside a run finds that run's plugins") {
  struct ByHand : Scalar {
    std::vector<levin::Optimizer> configure_optimizers() override {
      levin::Optimizer optimizer(
          json(R"({"name": "heavy_ball", "options": {"momentum": 0}})"),
          named_parameters());
      optimizer.set_lr_scheduler(
          json(R"({"name": "slope", "interval": "step"})"));
      return {optimizer};
    }
  } model;
  Trainer(quiet(), own_plugins()).fit(model, ones(4));
  CHECK(model.value() == -(1 + 0.75 + 0.5 + 0.25));

  // Afterwards the thread has forgotten them, but the run's optimizers have
  // not.
  CHECK_THROWS_WITH(model.configure_optimizers(),
                    ContainsSubstring(R"(no optimizer "heavy_ball")"));
  Scalar other;
  levin::Stepper stepper(other, descending(R"({"trainer": {"max_steps": 4}})"),
                         own_plugins());
  levin::Optimizer& optimizer = stepper.run().optimizers()[0];
  optimizer.set_lr_scheduler(json(R"({"name": "slope", "interval": "step"})"));
  stepper.step({{"x", numbers("[1]")}});
  CHECK(optimizer.lr() == 0.75);
}

TEST_CASE("an adversary finds the plugins of the registry that made it") {
  const Options options = json(R"({"optimizer": {"name": "heavy_ball"},
      "adversary": {"name": "mlp", "options": {"in_features": 1}}})");
  CHECK(own_plugins().create<levin::Loss>("adversarial", options) != nullptr);
  CHECK_THROWS_WITH(
      levin::Registry().create<levin::Loss>("adversarial", options),
      ContainsSubstring(R"(no optimizer "heavy_ball")"));
  CHECK_THROWS_WITH(
      own_plugins().create<levin::Loss>(
          "adversarial",
          options.with(
              "optimizer.groups",
              R"([{"parameters": "*", "lr_scheduler": {"name": "constant"}}])")),
      ContainsSubstring("nothing steps an adversary's scheduler"));
}

TEST_CASE(
    "a scheduler plugin can watch a value, and remembers it on a resume") {
  const auto make = [] {
    auto optimizer =
        own_plugins().create_optimizer(json("{}"), {{"w", torch::ones({1})}});
    optimizer.set_lr_scheduler(
        json(R"({"name": "tally", "monitor": "val_loss"})"));
    return optimizer;
  };
  levin::Optimizer first = make();
  first.step_lr_scheduler(2);
  levin::StateDict state;
  first.save(state);

  levin::Optimizer second = make();
  second.load(state);
  second.step_lr_scheduler(4);
  CHECK(second.lr() == 1 + 2 + 4);
  CHECK_THROWS_WITH(second.step_lr_scheduler(),
                    ContainsSubstring("monitored value"));
}

TEST_CASE("a length that is a share of the fit is that many steps") {
  const auto [as_share, as_count] = GENERATE(table<std::string, std::string>({
      {R"({"name": "cosine", "shares": {"T_max": 1}, "options": {"eta_min": 0.1},
           "warmup_share": 0.2, "warmup_start_factor": 0})",
       R"({"name": "cosine", "options": {"T_max": 16, "eta_min": 0.1},
           "warmup": {"steps": 4, "start_factor": 0}})"},
      {R"({"name": "multi_step", "shares": {"milestones": [0.5, 0.74]}})",
       R"({"name": "multi_step", "options": {"milestones": [10, 15]}})"},
      {R"({"name": "linear", "shares": {"total_iters": 0.5}, "frequency": 2})",
       R"({"name": "linear", "options": {"total_iters": 5}, "frequency": 2})"},
      {R"({"name": "constant", "warmup_share": 0.001})",
       R"({"name": "constant", "warmup": {"steps": 1}})"},
      {R"({"name": "slope", "shares": {"steps": 1}, "warmup": {"steps": 5}})",
       R"({"name": "slope", "options": {"steps": 15}, "warmup": {"steps": 5}})"},
      {R"({"name": "slope", "warmup_share": 0.25})",
       R"({"name": "slope", "options": {"steps": 15}, "warmup": {"steps": 5}})"},
  }));
  CAPTURE(as_share);
  const std::vector<double> rates = rates_under(as_share);
  CHECK(rates ==
        rates_under(json(as_count).with("interval", "step").to_json()));
  CHECK(rates.front() != rates.back());
}

TEST_CASE("a Trainer's shares count its epochs, batches and accumulation") {
  const Options config = descending(R"({
    "trainer": {"max_epochs": 2, "accumulate_grad_batches": 2},
    "lr_scheduler": {"name": "slope", "shares": {"steps": 1}}})");
  const auto weight_under = [](const Options& options) {
    Scalar model;
    Trainer(options, own_plugins()).fit(model, ones(4));
    return model.value();
  };
  CHECK(weight_under(config) == -(1 + 0.75 + 0.5 + 0.25));
  CHECK(weight_under(config.with("lr_scheduler.interval", "epoch")) ==
        -(1 + 1 + 0.5 + 0.5));
}

TEST_CASE("a wrong share is refused at its place") {
  const auto [scheduler, message] = GENERATE(table<std::string, std::string>({
      {R"({"name": "cosine", "shares": {"T_max": 100}})",
       "lr_scheduler.shares.T_max: expected a number"},
      {R"({"name": "linear", "shares": {"total_iter": 1}})",
       "lr_scheduler.shares.total_iter: "},
      {R"({"name": "multi_step", "shares": {"milestones": 0.5}})",
       "lr_scheduler.shares.milestones: "},
      {R"({"name": "cosine", "shares": {"T_max": 1}, "options": {"T_max": 5}})",
       R"(shares.T_max: is in "options" too)"},
      {R"({"name": "cosine", "shares": {"T_max": 1}, "options": {"eta": 0}})",
       "lr_scheduler.options.eta: unknown key"},
      {R"({"name": "constant", "warmup_share": 0.1, "warmup": {"steps": 1}})",
       "warmup: cannot stand beside"},
      {R"({"name": "constant", "warmup_start_factor": 0.1})", "only goes with"},
      {R"({"name": "constant", "warmup_share": 0.1})",
       "lr_scheduler: needs the length of the fit in steps"},
      {R"({"name": "slope", "interval": "step"})", "Set trainer.max_steps"},
  }));
  Scalar model;
  CHECK_THROWS_WITH(
      levin::Stepper(model, quiet().with("lr_scheduler", scheduler),
                     own_plugins()),
      ContainsSubstring(message));
}
