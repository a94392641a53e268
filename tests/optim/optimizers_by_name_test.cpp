// The shipped optimizer plugins, several optimizers, and a schedule for each
// group, against PyTorch and with the rest of a run.
#include <levin/plugins/adversarial.h>

#include "regressor.h"
#include "support/training.h"

using namespace testing;

namespace {

std::vector<Options> cases_by_name() {
  return expected("optimizers_by_name")["cases"].items();
}

bool names(const Options& config, const std::string& optimizer) {
  return config.to_json().find('"' + optimizer + '"') != std::string::npos;
}

/// A model whose step can be compiled, and which can optimize by hand.
class SteadyNet : public levin::Module {
 public:
  explicit SteadyNet(bool is_automatic = true) : is_automatic_(is_automatic) {}

  bool automatic_optimization() const override { return is_automatic_; }

  Step training_step(const Batch& batch) override {
    const auto output = net_->forward(batch["x"]) * rare_;
    const auto loss = torch::mse_loss(output, batch["y"]);
    if (!is_automatic_) {
      std::ranges::for_each(optimizers(), &levin::Optimizer::zero_grad);
      manual_backward(loss);
      for (levin::Optimizer& optimizer : optimizers()) {
        optimizer.step();
        optimizer.step_lr_scheduler();
      }
    }
    return {.loss = loss, .output = output};
  }

  void fit(const Options& config) {
    const auto reference = expected("optimizers");
    set_weights(*this, reference["start"]);
    const levin::TensorLoader data(
        {{"x", reference.get<Tensor>("x").to(at::kFloat)},
         {"y", reference.get<Tensor>("y").to(at::kFloat)}},
        {.batch_size = 2});
    levin::Trainer(config).fit(*this, data);
  }

 private:
  bool is_automatic_;
  torch::nn::Sequential net_ = register_module(
      "net", torch::nn::Sequential(torch::nn::Linear(3, 4), torch::nn::Tanh(),
                                   torch::nn::Linear(4, 2)));
  Tensor rare_ = register_parameter("rare", torch::ones({2}));
};

/// Gives L-BFGS a closure of its own.
class WithClosure : public levin::Module {
 public:
  bool automatic_optimization() const override { return false; }

  Step training_step(const Batch& batch) override {
    levin::Optimizer& optimizer = optimizers()[0];
    optimizer.step([&] {
      optimizer.zero_grad();
      const auto loss = (weight - batch["x"]).square().mean();
      manual_backward(loss);
      return loss;
    });
    return {};
  }

  Tensor weight = register_parameter("weight", torch::zeros({}, at::kDouble));
};

}  // namespace

TEST_CASE("optimizers by name give PyTorch's losses and parameters") {
  REQUIRE(cases_by_name().size() == 22);
  for (const auto& reference : cases_by_name()) {
    CAPTURE(reference["config"].to_json());
    // Muon multiplies in bfloat16, which each processor rounds in its own way.
    const double tolerance = names(reference["config"], "muon") ? 2e-3 : 1e-11;
    Regressor model;
    fit_from_reference(model, quiet().merged(reference["config"]));
    CHECK(gap(torch::tensor(model.losses, torch::kDouble),
              reference.get<Tensor>("losses")) < tolerance);
    CHECK(weight_gap(model, reference["weights"]) < tolerance);
  }
}

TEST_CASE("lbfgs takes PyTorch's path down Rosenbrock's valley") {
  const auto cases = expected("optimizers_by_name")["valley"].items();
  REQUIRE(cases.size() == 19);
  for (const auto& reference : cases) {
    CAPTURE(reference["options"].to_json());
    const Tensor point = placed("[-1.2, 1, 0.5]").requires_grad_();
    levin::Optimizer optimizer(
        json(R"({"name": "lbfgs"})")
            .with("options", reference["options"].to_json()),
        {{"point", point}});
    int evaluations = 0;
    const auto evaluate = [&] {
      ++evaluations;
      optimizer.zero_grad();
      const Tensor a = point.slice(0, 0, 2);
      const Tensor b = point.slice(0, 1);
      Tensor loss =
          ((100 * (b - a.square()).square()) + (1 - a).square()).sum();
      loss.backward();
      return loss;
    };
    optimizer.step(evaluate);
    optimizer.step(evaluate);
    CHECK(evaluations == reference.get<int>("evaluations"));
    CHECK(gap(point, reference.get<Tensor>("point")) < 1e-6);
  }
}

TEST_CASE("optimizers by name resume to the same bits") {
  const CapturedErrors notices;
  for (const auto& reference : cases_by_name()) {
    CAPTURE(reference["config"].to_json());
    const TempDir folder;
    const auto config =
        writing_to(folder.path(), R"({"trainer": {"resume": "auto"}})")
            .merged(reference["config"]);
    std::array<Regressor, 3> models;
    fit_from_reference(models[0], quiet().merged(reference["config"]));
    models[1].stop_at_step = 3;
    fit_from_reference(models[1], config);
    fit_from_reference(models[2], config);

    CHECK(weight_gap(models[0], models[1]) > 0);
    CHECK(weight_gap(models[0], models[2]) == 0);
    CHECK(models[2].losses.size() < models[0].losses.size());
  }
}

TEST_CASE("optimizers by name give the same bits in a compiled step") {
  for (const auto& reference : cases_by_name()) {
    CAPTURE(reference["config"].to_json());
    const Options config = quiet().merged(reference["config"]);
    const Options strict = config.with("trainer.compile", "strict");
    SteadyNet compiled;
    if (names(config, "lbfgs")) {
      CHECK_THROWS_WITH(compiled.fit(strict), ContainsSubstring("closure"));
      continue;
    }
    SteadyNet eager;
    eager.fit(config);
    compiled.fit(strict);
    CHECK(weight_gap(eager, compiled) == 0);
  }
}

TEST_CASE("several optimizers step by hand as they do by themselves") {
  const Options config = quiet(R"({
    "optimizers": [{"name": "muon", "parameters": "*.weight"},
                   {"name": "lion", "groups": [{"parameters": "rare", "lr_scheduler":
                     {"name": "linear", "shares": {"total_iters": 1}}}]}],
    "lr_scheduler": {"name": "exponential", "interval": "step", "options": {"gamma": 0.9}}})");
  SteadyNet automatic;
  automatic.fit(config);
  SteadyNet manual(/*is_automatic=*/false);
  manual.fit(config.with("trainer.compile", GENERATE("false", "strict")));
  CHECK(weight_gap(automatic, manual) == 0);
  CHECK(weight_gap(manual, SteadyNet()) > 0);
}

TEST_CASE("lbfgs takes a closure of the module's own") {
  const Options config = quiet(R"({"optimizer": {"name": "lbfgs"}})");
  WithClosure model;
  levin::Trainer(config).fit(model, loader_of("[1, 2, 6]", 3));
  CHECK(model.weight.item<double>() == near(3));

  levin::Optimizer alone(config["optimizer"], model.named_parameters());
  CHECK_THROWS_WITH(alone.step(), ContainsSubstring("Give step() a closure"));
}

TEST_CASE(
    "an evaluation that fails leaves lbfgs and its weights as they were") {
  const Tensor weight = placed("[3, 4]").requires_grad_();
  levin::Optimizer optimizer(json(R"({"name": "lbfgs"})"), {{"w", weight}});
  int evaluations = 0;
  CHECK_THROWS_WITH(optimizer.step([&] {
    TORCH_CHECK(++evaluations < 3, "out of luck");
    optimizer.zero_grad();
    Tensor loss = weight.pow(4).sum();
    loss.backward();
    return loss;
  }),
                    ContainsSubstring("out of luck"));

  levin::StateDict state;
  optimizer.save(state);
  CHECK(state.under("state/").empty());
  CHECK(gap(weight, numbers("[3, 4]")) == 0);
}

TEST_CASE(
    "an adversary trains with each optimizer, and resumes to the same bits") {
  const std::string name =
      GENERATE("rmsprop", "adagrad", "lion", "muon", "lbfgs");
  CAPTURE(name);
  const Options config =
      quiet(
          R"({"losses": [{"name": "adversarial", "options": {"adversary": "critic",
                "real_field": "y"}}]})")
          .with("losses[0].options.optimizer.name", name);

  struct Generator : Scalar {
    Generator() {
      critic->to(at::kDouble);
      critic->weight.detach().fill_(0.5);
      offer("critic", critic);
    }
    torch::nn::Linear critic{torch::nn::LinearOptions(2, 1).bias(false)};
  };
  const Batch batch = {{"x", numbers("[[1, 2], [3, 1], [1, 1]]")},
                       {"y", numbers("[[2, 1], [1, 1], [-1, -2]]")}};
  const TempDir folder;
  Generator first;
  levin::Stepper unbroken(first, config);
  unbroken.step(batch);
  unbroken.save(folder / "one.ckpt");
  CHECK(gap(first.critic->weight, numbers("[[0.5, 0.5]]")) > 0);

  Generator second;
  levin::Stepper resumed(
      second,
      config.with("trainer.compile", name == "lbfgs" ? "false" : "strict"));
  resumed.load(folder / "one.ckpt");
  for (int step = 0; step < 6; ++step) {
    unbroken.step(batch);
    resumed.step(batch);
  }
  CHECK(weight_gap(first, second) == 0);
}

TEST_CASE(
    "an elementwise plugin takes any layout, and complex and sparse values") {
  const std::string name = GENERATE("rmsprop", "adagrad", "lion");
  CAPTURE(name);
  const Tensor gradient = torch::arange(-5.0, 7.0).view({3, 2, 2});
  const auto after_steps = [&](const Tensor& weight, const Tensor& given) {
    weight.mutable_grad() = given;
    levin::Optimizer optimizer(json("{}").with("name", name), {{"w", weight}});
    optimizer.step();
    optimizer.step();
    return weight;
  };
  const Tensor plain = after_steps(torch::zeros({3, 2, 2}), gradient);
  CHECK(plain.abs().max().item<double>() > 0);
  CHECK(gap(plain, after_steps(torch::zeros({3, 2, 4}).slice(2, 0, 4, 2),
                               gradient)) < 1e-7);
  CHECK(gap(plain,
            after_steps(torch::zeros({3, 2, 2}), gradient.to_sparse())) == 0);
  CHECK(gap(plain, torch::view_as_real(
                       after_steps(torch::zeros({3, 2}, at::kComplexFloat),
                                   torch::view_as_complex(gradient)))) == 0);
}

TEST_CASE("a list that is joined into one optimizer steps as the list does") {
  const Options config = quiet(R"({"optimizers": [
      {"name": "muon", "parameters": "*.weight"},
      {"name": "adamw", "groups": [{"parameters": "rare", "options": {"lr": 0.1}}]}]})");
  struct Joining : Regressor {
    std::vector<levin::Optimizer> configure_optimizers() override {
      return {levin::Optimizer(list, named_parameters())};
    }
    Options list;
  } joined;
  joined.list = config["optimizers"];
  fit_from_reference(joined, quiet());
  Regressor listed;
  fit_from_reference(listed, config);
  CHECK(weight_gap(joined, listed) == 0);

  // That is how muon can train an adversary that has biases.
  const Options options = json(R"({
      "adversary": {"name": "mlp", "options": {"in_features": 1}},
      "optimizers": [{"name": "muon", "parameters": "*.weight"}, {}]})");
  const auto make = [](const Options& given) {
    return levin::Registry().create<levin::AdversarialLoss>("adversarial",
                                                            given);
  };
  const auto loss = make(options);
  CHECK(loss->optimizer().name() == "muon + adam");
  const auto train = [&] {
    return loss->train_adv(torch::ones({2, 1}), -torch::ones({2, 1}))
        .item<double>();
  };
  const double first = train();
  CHECK(train() < first);
  CHECK_THROWS_WITH(make(options.with("optimizers[1].parameters", "0.bias")),
                    ContainsSubstring("no entry takes"));
  CHECK_THROWS_WITH(
      make(options.with("optimizers[1].lr_scheduler.name", "constant")),
      ContainsSubstring("optimizers[1].lr_scheduler: cannot be used"));
}

TEST_CASE("lr_monitor logs a plugin's rates under PyTorch's name for it") {
  const TempDir root;
  Regressor model;
  fit_from_reference(model, writing_to(root.path(), R"({
    "trainer": {"log_every_n_steps": 1, "max_steps": 3},
    "callbacks": [{"name": "lr_monitor"}],
    "optimizer": {"name": "rmsprop", "groups": [{"parameters": "*.bias", "lr_scheduler":
      {"name": "exponential", "interval": "step", "options": {"gamma": 0.5}}}]}})"));
  CHECK(logged(root / "version_0", "lr-RMSprop/pg1") ==
        std::vector{0.01, 0.01, 0.01});
  CHECK(logged(root / "version_0", "lr-RMSprop/pg2") ==
        std::vector{0.01, 0.005, 0.0025});
}

TEST_CASE("muon refuses what is not a matrix, and shows the remedy") {
  const Options config = quiet(R"({"optimizer": {"name": "muon"}})");
  Regressor model;
  CHECK_THROWS_WITH(
      fit_from_reference(model, config),
      ContainsSubstring(R"("net.0.bias")") &&
          ContainsSubstring(
              R"("optimizers": [{"name": "muon", "parameters": ["net.0.weight", )"
              R"("net.2.weight"]}, {"name": "adamw"}])"));
  CHECK(model.losses.empty());

  // A frozen parameter is no obstacle until it is thawed.
  const Tensor bias = torch::ones({2});
  levin::Optimizer optimizer(config["optimizer"], {{"bias", bias}});
  bias.requires_grad_().sum().backward();
  CHECK_THROWS_WITH(optimizer.step(), ContainsSubstring("only real matrices"));
}

TEST_CASE("a wrong list of optimizers, or a wrong plugin option, is refused") {
  const auto [mistake, message] = GENERATE(table<std::string, std::string>({
      {R"({"optimizers": []})", "optimizers: expected at least one"},
      {R"({"optimizers": [{}], "optimizer": {}})", "cannot stand beside"},
      {R"({"optimizers": [{}, {}]})", R"(optimizers[1]: needs "parameters")"},
      {R"({"optimizers": [{"parameters": "net.*"}]})",
       R"(no entry takes "unused", "rare")"},
      {R"({"optimizers": [{"parameters": "*"}, {}]})",
       "optimizers[1]: the other optimizers have taken all"},
      {R"({"optimizers": [{"parameters": "*"}, {"parameters": "rare"}]})",
       "optimizers[1].parameters: earlier optimizers have taken"},
      {R"({"optimizers": [{"parameters": "nett.*"}, {}]})",
       "matches no parameter"},
      {R"({"optimizers": [{"parameter": "rare"}]})",
       "optimizers[0].parameter: unknown key"},
      {R"({"optimizers": [{"name": "lbfgs", "parameters": "rare"}, {}]})",
       "optimizers: cannot be used with lbfgs"},
      {R"({"optimizers": [{"lr_scheduler": {"name": "constant"}}],
           "lr_scheduler": {"name": "constant"}})",
       "would be ignored"},
      {R"({"optimizer": {"groups": [{"parameters": "*", "lr_scheduler": {"name": "constant"}}]},
           "lr_scheduler": {"name": "constant"}})",
       "would be ignored"},
      {R"({"optimizer": {"name": "lbfgs", "groups": [{"parameters": "rare"}]}})",
       "optimizer.groups: cannot be used with lbfgs"},
      {R"({"optimizer": {"name": "lbfgs"}, "trainer": {"accumulate_grad_batches": 2}})",
       "accumulate_grad_batches: cannot be used with lbfgs"},
      {R"({"optimizer": {"name": "lyon"}})", R"(Did you mean "lion"?)"},
      {R"({"optimizer": {"name": "l2"}})", "It is a regularizer"},
      {R"({"optimizer": {"name": "lion", "options": {"lr": -1}}})",
       "optimizer.options.lr: expected"},
      {R"({"optimizer": {"name": "lion", "groups": [{"parameters": "rare",
           "options": {"betas": [0.9]}}]}})",
       "optimizer.groups[0].options.betas: expected two numbers"},
      {R"({"optimizer": {"name": "adagrad"},
           "lr_scheduler": {"name": "one_cycle", "options": {"max_lr": 1}}})",
       "cycle_momentum: must be false, since adagrad has no momentum"},
  }));
  Regressor model;
  CHECK_THROWS_WITH(fit_from_reference(model, quiet(mistake)),
                    ContainsSubstring(message));
  CHECK(model.losses.empty());
}
