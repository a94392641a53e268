#include "regressor.h"

using namespace testing;

namespace {

template <typename Kind>
std::shared_ptr<torch::optim::Optimizer> make_default(
    const std::vector<Tensor>& parameters) {
  return std::make_shared<Kind>(parameters);
}

}  // namespace

TEST_CASE("twenty steps match PyTorch's losses and parameters") {
  const auto cases = expected("optimizers")["cases"].items();
  REQUIRE(cases.size() == 18);
  for (const auto& reference : cases) {
    for (const auto& [type, tolerance] :
         {std::pair(torch::kDouble, 1e-12), std::pair(torch::kFloat, 1e-5)}) {
      CAPTURE(reference["config"].to_json(), type);
      Regressor model;
      fit_from_reference(model, quiet().merged(reference["config"]), type);
      CHECK(gap(torch::tensor(model.losses, torch::kDouble),
                reference.get<Tensor>("losses")) < tolerance);
      CHECK(weight_gap(model, reference["weights"]) < tolerance);
    }
  }
}

TEST_CASE("a torch::optim optimizer trains as PyTorch's does") {
  Regressor model;
  model.make_torch_optimizer = make_default<torch::optim::AdamW>;
  fit_from_reference(model, quiet(), torch::kDouble);

  const auto plain_adamw = expected("optimizers")["cases"].items()[11];
  CHECK(weight_gap(model, plain_adamw["weights"]) < 1e-12);
}

TEST_CASE("each torch::optim optimizer resumes to the same bits") {
  namespace optim = torch::optim;
  const auto make = GENERATE(
      make_default<optim::Adam>, make_default<optim::AdamW>,
      make_default<optim::Adagrad>, make_default<optim::RMSprop>,
      +[](const std::vector<Tensor>& parameters)
          -> std::shared_ptr<optim::Optimizer> {
        return std::make_shared<optim::SGD>(
            parameters, optim::SGDOptions(0.1).momentum(0.9));
      },
      +[](const std::vector<Tensor>& parameters)
          -> std::shared_ptr<optim::Optimizer> {
        return std::make_shared<optim::LBFGS>(
            parameters, optim::LBFGSOptions(0.01).max_iter(2));
      });

  const TempDir folder;
  const CapturedErrors notices;
  std::array<Regressor, 3> models;
  for (auto& model : models) {
    model.make_torch_optimizer = make;
  }
  const auto config =
      writing_to(folder.path(), R"({"trainer": {"resume": "auto"}})");
  fit_from_reference(models[0], quiet(), torch::kDouble);
  fit_from_reference(models[1], config.with("trainer.max_steps", "7"),
                     torch::kDouble);
  fit_from_reference(models[2], config, torch::kDouble);

  CHECK(weight_gap(models[0], models[1]) > 0);
  CHECK(weight_gap(models[0], models[2]) == 0);
}

TEST_CASE(
    "optimizer state goes by name, whatever the order of the parameters") {
  const auto a = torch::ones({2}, device()).requires_grad_();
  const auto b = torch::ones({2}, device()).requires_grad_();
  const auto spec =
      json(R"({"name": "sgd", "options": {"lr": 1, "momentum": 0.5}})");
  levin::Optimizer first(spec, {{"a", a}, {"b", b}});
  (a + (4 * b)).sum().backward();
  first.step();

  levin::StateDict state;
  first.save(state);
  levin::Optimizer second(spec, {{"b", b}, {"a", a}});
  second.load(state);
  second.step();

  // The steps are g and 1.5 g.
  CHECK(a[0].item<double>() == 1 - 2.5);
  CHECK(b[0].item<double>() == 1 - 10.0);
}

TEST_CASE("a fused step is right for any memory layout") {
  const auto gradient = torch::arange(12.0, device()).view({3, 4});
  const auto parameter =
      GENERATE(torch::zeros({4, 3}, device()).t(),
               torch::zeros({3, 8}, device()).slice(1, 0, 8, 2))
          .detach();
  parameter.mutable_grad() = gradient;
  levin::Optimizer(
      json(R"({"name": "sgd", "options": {"lr": 1, "momentum": 0.9}})"),
      {{"p", parameter}})
      .step();
  CHECK(parameter.equal(-gradient));
}

TEST_CASE("a wrong optimizer option is refused at its place") {
  const auto making = [](std::string_view spec) {
    levin::Optimizer(json(spec), {{"w", torch::ones({1})}});
  };
  CHECK_THROWS_WITH(making(R"({"name": "adamm"})"),
                    ContainsSubstring("Did you mean \"adam\"?"));
  CHECK_THROWS_WITH(making(R"({"options": {"momentum": 0.9}})"),
                    ContainsSubstring("options.momentum: unknown key"));
  CHECK_THROWS_WITH(making(R"({"options": {"betas": [0.9, 1]}})"),
                    ContainsSubstring("betas[1]: expected a number"));
  CHECK_THROWS_WITH(making(R"({"name": "sgd", "options": {"nesterov": true}})"),
                    ContainsSubstring("needs a momentum"));
  CHECK_THROWS_WITH(making(R"({"groups": [{"parameters": "bias"}]})"),
                    ContainsSubstring("\"bias\" matches no parameter"));
}
