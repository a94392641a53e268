#include "support/plugins.h"

namespace testing {
namespace {

namespace nn = torch::nn;

nn::Sequential tanh_mlp(int64_t inputs, int64_t outputs) {
  nn::Sequential mlp(nn::Linear(inputs, 4), nn::Tanh(), nn::Linear(4, outputs));
  mlp->to(torch::kDouble);
  return mlp;
}

/// The networks of tests/reference/adversarial.py, with its first weights.
struct Gan : levin::Module {
  Gan() {
    offer("critic", critic);
    set_weights(*this, expected("adversarial")["bce"]["start"]);
  }
  Step training_step(const Batch& batch) override {
    return {.output = generator->forward(batch["z"])};
  }

  nn::Sequential generator = register_module("generator", tanh_mlp(2, 3));
  nn::Sequential critic = tanh_mlp(3, 1);
};

levin::TensorLoader gan_loader() {
  const Options data = expected("adversarial")["data"];
  Batch fields;
  for (const auto& name : data.keys()) {
    fields.set(name, data.get<Tensor>(name));
  }
  return levin::TensorLoader(fields, {.batch_size = 4});
}

Options gan_config(std::string_view options) {
  const Options own = json(R"({"adversary": "critic", "optimizer":
    {"name": "adam", "options": {"lr": 0.02, "betas": [0.5, 0.9]}}})");
  return quiet(R"({"optimizer": {"name": "adam", "options": {"lr": 0.01}},
                   "losses": [{"name": "adversarial", "options": )" +
               own.merged(json(options)).to_json() + "}]}");
}

/// Options for an adversary that takes plain gradient steps.
std::string by_sgd(std::string_view options) {
  return json(R"({"optimizer": {"name": "sgd", "options": {"lr": 1}}})")
      .merged(json(options))
      .to_json();
}

double softplus(double x) {
  return std::log1p(std::exp(x));
}

TEST_CASE("ten steps match PyTorch in both networks") {
  const auto [kind, options] = GENERATE(table<std::string, std::string>(
      {{"bce", "{}"},
       {"wgan_gp", R"({"loss": "wasserstein", "high_means": "real",
          "regularizers": [{"name": "gradient_penalty", "weight": 10,
                            "options": {"mix": "mix"}}]})"}}));
  Gan model;
  const Options reference = expected("adversarial")[kind];
  REQUIRE(weight_gap(model, reference["start"]) == 0);
  const auto results =
      levin::Trainer(gan_config(options)).fit(model, gan_loader());

  CAPTURE(kind);
  CHECK(weight_gap(model, reference["end"]) < 1e-8);
  CHECK(results.contains("train_adversarial/adversary_loss"));
  CHECK(results.contains("train_adversarial/gradient_penalty") ==
        (kind == "wgan_gp"));
}

TEST_CASE("ten steps of a hand-written loop match PyTorch too") {
  Gan model;
  model.to(device());
  auto generator = model.generator;
  const auto critic = model.critic;
  torch::optim::Adam optimizer(generator->parameters(), 0.01);
  const Options data = expected("adversarial")["data"];
  const auto noise = data.get<Tensor>("z").to(device()).split(4);
  const auto real = data.get<Tensor>("x").to(device()).split(4);

  levin::Context context = levin::Registry().context();
  context.offer("critic", levin::Network::of(critic));
  const auto loss = context.create<levin::AdversarialLoss>(
      "adversarial", levin::Options::parse(R"({
        "adversary": "critic",
        "optimizer": {"name": "adam", "options": {"lr": 0.02, "betas": [0.5, 0.9]}}
      })"));

  for (size_t step = 0; step < real.size(); ++step) {
    const torch::Tensor fake = generator->forward(noise[step]);
    loss->train_adv(fake, real[step]);

    optimizer.zero_grad();
    loss->forward(fake).value.backward();
    optimizer.step();
  }
  CHECK(weight_gap(model, expected("adversarial")["bce"]["end"]) < 1e-8);
}

TEST_CASE("each loss, under both sign conventions") {
  // The logits are 0.5 for the fake sample and 2 for the real one.
  const auto [kind, high_means, generator, adversary] =
      GENERATE(table<std::string, std::string, double, double>(
          {{"bce", "fake", softplus(0.5), softplus(-0.5) + softplus(2)},
           {"bce", "real", softplus(-0.5), softplus(0.5) + softplus(-2)},
           {"mse", "fake", 0.25, 0.25 + 4},
           {"mse", "real", 0.25, 0.25 + 1},
           {"hinge", "fake", 0.5, 0.5 + 3},
           {"hinge", "real", -0.5, 1.5 + 0},
           {"hinge2", "fake", 1.5, 0.5 + 3},
           {"hinge2", "real", 0.5, 1.5 + 0},
           {"wasserstein", "fake", 0.5, 2 - 0.5},
           {"wasserstein", "real", -0.5, 0.5 - 2}}));
  CAPTURE(kind, high_means);
  const auto loss = adversarial(
      echo(),
      Options().with("loss", kind).with("high_means", high_means).to_json());
  CHECK(number(loss->forward(placed("[0.5]")).value) == near(generator));
  CHECK(number(loss->train_adv(placed("[0.5]"), placed("[2, 2, 2]"))) ==
        near(adversary));
}

TEST_CASE("each side's gradients stay on its side") {
  const auto loss = adversarial(echo(), by_sgd(R"({"loss": "wasserstein"})"));
  const Tensor w = loss->adversary().parameters["w"];
  const Tensor fake = variable("[1]");
  const Tensor real = variable("[4]");

  loss->train_adv(fake, real);
  CHECK(number(w) == 1 - 3);
  CHECK_FALSE(fake.grad().defined());
  CHECK_FALSE(real.grad().defined());

  loss->forward(fake).value.backward();
  CHECK(number(fake.grad()) == -2);
  CHECK_FALSE(w.grad().defined());
  CHECK(w.requires_grad());
}

TEST_CASE("the adversary's flags are restored after an exception") {
  levin::Network network =
      echo([](const Tensor& logits) -> levin::NetworkOutput {
        throw std::runtime_error(logits.requires_grad() ? "live" : "frozen");
      });
  network.parameters.insert("fixed", placed("0"));
  CHECK_THROWS_WITH(adversarial(network)->forward(placed("[1]")), "frozen");
  CHECK(network.parameters["w"].requires_grad());
  CHECK_FALSE(network.parameters["fixed"].requires_grad());
}

TEST_CASE("the generator's optimizer never holds the adversary") {
  struct Greedy : Gan {
    std::vector<levin::Optimizer> configure_optimizers() override {
      if (!takes_all) {
        return Gan::configure_optimizers();
      }
      return {{std::make_shared<torch::optim::SGD>(parameters(), 0.1),
               named_parameters()}};
    }
    bool takes_all = false;
  } model;
  model.takes_all = GENERATE(false, true);

  // Nor does a penalty on "all parameters" reach it.
  const Tensor before =
      nn::utils::parameters_to_vector(model.generator->parameters()).detach();
  levin::Stepper stepper(model, json(R"({
    "losses": [{"name": "adversarial", "options": {"adversary": "critic"}}],
    "regularizers": [{"name": "l1", "options": {"target": "parameters"}}]})"));
  const auto report =
      stepper.step({{"x", placed("[[1, 2, 3]]")}, {"z", placed("[[1, 2]]")}});
  CHECK(report.term("l1").value() == near(number(before.abs().sum())));
  CHECK(stepper.run().optimizers()[0].parameters().keys() ==
        std::vector<std::string>{"generator.0.weight", "generator.0.bias",
                                 "generator.2.weight", "generator.2.bias"});
}

TEST_CASE("any callable can be the criterion") {
  const auto loss = adversarial(echo());
  loss->set_criterion([](const Tensor& logits, const Tensor& targets) {
    return (logits - (10 * targets)).abs().mean();
  });
  CHECK(number(loss->forward(placed("[3]")).value) == 3);
  CHECK(number(loss->train_adv(placed("[3]"), placed("[1, 1]"))) == 7 + 1);

  loss->set_criterion(std::minus());
  CHECK_THROWS_WITH(loss->forward(placed("[1, 2]")),
                    ContainsSubstring("must return a scalar"));
}

TEST_CASE("sub-discriminators and their features are averaged or summed") {
  const auto two_heads = [](const Tensor& x) {
    return levin::NetworkOutput{.outputs = {x, 3 * x},
                                .features = {{x, 2 * x}, {5 * x}}};
  };
  const Options base =
      json(R"({"loss": "wasserstein", "feature_matching": 10})");
  const auto loss = [&](std::string_view options) {
    return adversarial(echo(two_heads), base.merged(json(options)).to_json());
  };
  const Tensor fake = variable("[1]");
  const Tensor real = placed("[3]");
  const auto matching = [&](std::string_view options) {
    return metric_of(loss(options)->forward(fake, real), "feature_matching");
  };

  // The features are 2 and 4 apart in one, and 10 in the other.
  CHECK(matching("{}") == 6.5);
  CHECK(matching(R"({"normalize": false})") == 13);
  CHECK(matching(R"({"normalize_features": false})") == 8);
  CHECK(matching(R"({"feature_loss": "mse"})") == 55);

  const Term term = loss("{}")->forward(fake, real);
  CHECK(metric_of(term, "generator_loss") == 2);
  CHECK(number(term.value) == 2 + 65);
  CHECK(number(gradient(term.value, fake)) == 2 - 32.5);
  CHECK(number(loss("{}")->train_adv(fake, real)) == 4);
  CHECK(number(loss(R"({"normalize": false})")->train_adv(fake, real)) == 8);

  CHECK_THROWS_WITH(loss("{}")->forward(fake),
                    ContainsSubstring("needs the real samples"));
  CHECK_THROWS_WITH(loss("{}")->forward(fake, placed("[1, 2]")),
                    ContainsSubstring("feature 0 has the shape [1]"));
  CHECK_THROWS_WITH(adversarial(echo(), base.to_json())->forward(fake, real),
                    ContainsSubstring("NetworkOutput with features"));
}

TEST_CASE("the adversary takes several steps, on the batch or on its parts") {
  const bool splits = GENERATE(false, true);
  std::vector<int64_t> sizes;
  const auto loss =
      adversarial(echo([&](const Tensor& x) {
                    sizes.push_back(x.size(0));
                    return levin::NetworkOutput{.outputs = {x}};
                  }),
                  by_sgd(c10::str(std::boolalpha, R"({"loss": "wasserstein",
        "adversary_steps": 2, "split_batch": )",
                                  splits, "}")));
  loss->update({{"x", placed("[1, 3, 5]")}}, placed("[0, 0, 0]"),
               float64_context());

  // Each step takes the mean of its real samples from w.
  CHECK(number(loss->adversary().parameters["w"]) ==
        (splits ? 1 - 1 - 4 : 1 - 3 - 3));
  CHECK(sizes == (splits ? std::vector<int64_t>{1, 1, 2, 2}
                         : std::vector<int64_t>{3, 3, 3, 3}));
}

TEST_CASE("the adversary and its penalty are conditioned on a field") {
  struct Scaler : nn::Module {
    Tensor forward(const Tensor& x, const Tensor& factor) {
      return w * x * factor;
    }
    Tensor w = register_parameter("w", placed("1"));
  };
  Context context = float64_context();
  context.offer("critic", levin::Network::of(std::make_shared<Scaler>()));
  const Options config =
      json(R"({"losses": [{"name": "adversarial", "options": {
    "adversary": "critic", "loss": "wasserstein", "real_field": "photo",
    "condition_field": "c", "regularizers": [{"name": "gradient_penalty"}],
    "optimizer": {"name": "sgd", "options": {"lr": 0}}}}]})");
  const Batch batch = {{"photo", placed("[5]")}, {"c", placed("[3]")}};

  const auto report = levin::Objective(config, context)
                          .compute(batch, {.output = placed("[1]")});
  const levin::TermReport& term = report.term("adversarial");
  CHECK(term.value() == 3);
  CHECK(term.metrics().at("adversary_loss") == 15 - 3);
  CHECK(term.metrics().at("gradient_penalty") == 4);

  CHECK_THROWS_WITH(
      levin::Objective(config.with("losses[0].options.condition_field", "null"),
                       context)
          .compute(batch, {.output = placed("[1]")}),
      ContainsSubstring("there is no condition"));
}

TEST_CASE("nested regularizers apply to the adversary's own objective") {
  // The logit is (w x)^2, whose slope at the real sample, 3, is 6 w^2.
  const auto squared = [](const Tensor& x) {
    return levin::NetworkOutput{.outputs = {x.square()}};
  };
  const auto [entry, value, slope] =
      GENERATE(table<std::string, double, double>(
          {{R"({"name": "gradient_penalty", "weight": 0.5,
            "options": {"mode": "input", "target_norm": 0}})",
            18, 72},  // R1
           {R"({"name": "gradient_penalty", "options": {"mix": 0.5}})", 4, 24},
           {R"({"name": "l2", "options": {"target": "parameters"}})", 1, 2},
           {R"({"name": "l2"})", 81, 324}}));  // on the real samples' logits
  CAPTURE(entry);
  const auto loss = adversarial(
      echo(squared),
      by_sgd(R"({"loss": "wasserstein", "regularizers": [)" + entry + "]}"));

  // By itself the loss is 9 w^2.
  CHECK(number(loss->train_adv(placed("[0]"), placed("[3]"))) == 9 + value);
  CHECK(number(loss->adversary().parameters["w"]) == 1 - 18 - slope);
}

TEST_CASE("an MLP that the JSON describes learns to tell samples apart") {
  const auto loss =
      float64_context().create<levin::AdversarialLoss>("adversarial", json(R"({
        "adversary": {"name": "mlp", "options":
          {"in_features": 3, "hidden": [16, 8], "condition_classes": 2}},
        "optimizer": {"name": "adam", "options": {"lr": 0.05}}})"));
  CHECK(loss->adversary().parameters["1.weight"].sizes() ==
        torch::IntArrayRef{8, 16});

  // Only the condition says which sign is real.
  const Tensor real = placed("[1, -1]");
  const Tensor condition = torch::arange(2, device());
  for (int step = 0; step < 50; ++step) {
    loss->train_adv(-real, real, condition);
  }
  CHECK(number(loss->train_adv(-real, real, condition)) < 0.01);
  CHECK_THROWS_WITH(loss->forward(real),
                    ContainsSubstring(R"("in_features" is 3)"));
}

TEST_CASE("a resumed GAN goes on to the same bits") {
  // The adversary is in no module, and the mixing factors are random.
  const Options config = gan_config(R"({"loss": "wasserstein",
    "adversary": {"name": "mlp", "options": {"in_features": 3}},
    "regularizers": [{"name": "gradient_penalty", "weight": 10}]})");
  Gan whole;
  levin::Trainer(config).fit(whole, gan_loader());

  const TempDir folder;
  const Options saving =
      config.with("trainer.enable_checkpointing", "true")
          .with("trainer.resume", "auto")
          .with("trainer.default_root_dir", folder.path().string());
  Gan first;
  levin::Trainer(saving.with("trainer.max_steps", "4"))
      .fit(first, gan_loader());
  Gan second;
  int steps = 0;
  second.generator[0]->parameters()[0].register_hook(
      [&](const Tensor&) { ++steps; });
  levin::Trainer(saving).fit(second, gan_loader());
  CHECK(steps == 6);
  CHECK(weight_gap(second, whole) == 0);
}

TEST_CASE("the example trains a WGAN-GP, and draws its averaged weights") {
  const TempDir root;
  const Outcome outcome =
      run({build_dir() / "examples/gan/gan", "fit", "test", "--config",
           source_dir() / "examples/gan/config.json", "--trainer.max_epochs=10",
           "--trainer.default_root_dir=" + root.path().string()});
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK_THAT(outcome.out,
             ContainsSubstring("train_adversarial/gradient_penalty") &&
                 ContainsSubstring("test_critic_gap"));

  const fs::path samples = root / "version_0/samples";
  const std::string last = read(samples / "final.png");
  CHECK(last.starts_with("\x89PNG"));
  CHECK((last == read(samples / "epoch_9.png")));
  CHECK((last != read(samples / "epoch_4.png")));
}

TEST_CASE("the saved state must have the adversary's optimizer") {
  const auto loss = adversarial(echo());
  loss->train_adv(placed("[1]"), placed("[2]"));
  levin::StateDict state;
  loss->save(state);
  CHECK_FALSE(state.under("optimizer/").empty());

  levin::StateDict weights;
  weights.set("adversary.w", state.tensor("adversary.w"));
  CHECK_THROWS_WITH(loss->load(weights),
                    ContainsSubstring(R"(no "optimizer")"));
}

TEST_CASE("the adversarial loss says what is wrong with its options") {
  const auto [options, message] = GENERATE(table<std::string, std::string>(
      {{R"({"adversary": "critc"})", R"(Did you mean "critic"?)"},
       {R"({"adversary": {"name": "mlp"}})", "in_features: this key is"},
       {R"({"adversary": {"name": "mlp", "options":
            {"in_features": 3, "hiden": [2]}}})",
        R"(Did you mean "hidden"?)"},
       {R"({"loss": "hinge3"})", "losses[0].options.loss: expected one of"},
       {R"({"adversary_steps": 0})", "at least 1"},
       {R"({"optimizer": {"options": {"rate": 1}}})", "rate: unknown key"},
       {R"({"regularizers": [{"name": "gp"}]})",
        R"(losses[0].options.regularizers[0].name: no regularizer "gp")"},
       {R"({"real_field": "photo"})",
        R"(at step 0: the batch has no field)"}}));
  Gan model;
  CHECK_THROWS_WITH(
      levin::Trainer(gan_config(options)).fit(model, gan_loader()),
      ContainsSubstring(message));
}

}  // namespace
}  // namespace testing
