#include "support/testing.h"

using namespace testing;

TEST_CASE("schedulers give PyTorch's rates, also when resumed at every step") {
  const auto reference = expected("schedulers");
  const auto monitored = reference.get<std::vector<double>>("monitored");
  const bool resumes = GENERATE(false, true);
  REQUIRE(reference["cases"].items().size() == 16);

  for (const auto& one : reference["cases"].items()) {
    const auto make = [&] {
      levin::Optimizer optimizer(
          json(R"({"name": "sgd", "options": {"lr": 0.5}})"),
          {{"w", torch::ones({1})}});
      optimizer.set_lr_scheduler(one["spec"]);
      return optimizer;
    };

    auto optimizer = make();
    std::vector<double> rates;
    for (const double value : monitored) {
      rates.push_back(optimizer.lr());
      optimizer.step_lr_scheduler(value);
      if (resumes) {
        levin::StateDict state;
        optimizer.save(state);
        optimizer = make();
        optimizer.load(state);
      }
    }
    CAPTURE(one["spec"].to_json(), resumes);
    CHECK(gap(torch::tensor(rates, torch::kDouble), one.get<Tensor>("rates")) <
          1e-12);
  }
}

TEST_CASE("a warm-up can come before a plateau") {
  levin::Optimizer optimizer(json(R"({"name": "sgd", "options": {"lr": 1}})"),
                             {{"w", torch::ones({1})}});
  optimizer.set_lr_scheduler(json(
      R"({"name": "plateau", "monitor": "m", "options": {"patience": 0, "factor": 0.25},
                                      "warmup": {"steps": 2, "start_factor": 0.5}})"));
  for (const double rate : {0.5, 0.75, 1.0, 1.0, 0.25}) {
    CHECK(optimizer.lr() == rate);
    optimizer.step_lr_scheduler(3);
  }
}
