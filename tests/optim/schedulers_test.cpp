#include "support/testing.h"

using namespace testing;

namespace {

levin::Optimizer scheduled_by(const Options& spec) {
  levin::Optimizer optimizer(json(R"({"name": "sgd", "options": {"lr": 0.5}})"),
                             {{"w", torch::ones({1})}});
  optimizer.set_lr_scheduler(spec);
  return optimizer;
}

/// Compares each case of a reference file with PyTorch's rates.
void check_rates(const Options& reference, bool resumes) {
  const auto monitored = reference.get<std::vector<double>>("monitored");
  for (const auto& one : reference["cases"].items()) {
    auto optimizer = scheduled_by(one["spec"]);
    std::vector<double> rates;
    for (const double value : monitored) {
      if (one.find<size_t>("at") == rates.size()) {
        optimizer.set_lr(reference.get<double>("rate"));
      }
      if (resumes) {
        levin::StateDict state;
        optimizer.save(state);
        optimizer = scheduled_by(one["spec"]);
        optimizer.load(state);
      }
      rates.push_back(optimizer.lr());
      optimizer.step_lr_scheduler(value);
    }
    CAPTURE(one.to_json(), rates, resumes);
    CHECK(gap(torch::tensor(rates, torch::kDouble), one.get<Tensor>("rates")) <
          1e-12);
  }
}

}  // namespace

TEST_CASE("schedulers give PyTorch's rates, also when resumed at every step") {
  const auto reference = expected("schedulers");
  REQUIRE(reference["cases"].items().size() == 16);
  check_rates(reference, GENERATE(false, true));
}

TEST_CASE("after a rate is set by hand, schedulers do what PyTorch's do") {
  const auto reference = expected("rates_by_hand");
  REQUIRE(reference["cases"].items().size() == 32);
  const CapturedErrors notices;
  check_rates(reference, GENERATE(false, true));
}

TEST_CASE("a scheduler says so if it replaces a rate that was set by hand") {
  const auto notices_under = [](const char* spec) {
    const CapturedErrors notices;
    auto optimizer = scheduled_by(json(spec));
    optimizer.set_lr(0.001);
    optimizer.step_lr_scheduler();
    return notices.text();
  };
  CHECK(notices_under(R"({"name": "constant"})").empty());
  CHECK_THAT(
      notices_under(
          R"({"name": "cosine_warm_restarts", "options": {"T_0": 4}})"),
      ContainsSubstring("the rate 0.001 that was set by hand is replaced"));
  CHECK_THAT(notices_under(R"({"name": "constant", "warmup": {"steps": 1}})"),
             ContainsSubstring("at the end of the warm-up"));
}

TEST_CASE("a scheduler starts from a rate that was set before it") {
  levin::Optimizer optimizer(json(R"({"name": "sgd", "options": {"lr": 1}})"),
                             {{"w", torch::ones({1})}});
  optimizer.set_lr(0.25);
  optimizer.set_lr_scheduler(
      json(R"({"name": "exponential", "options": {"gamma": 0.5}})"));
  CHECK(optimizer.lr() == 0.25);
  optimizer.step_lr_scheduler();
  CHECK(optimizer.lr() == 0.125);
}

TEST_CASE("a scheduler that is added on a resume starts with its warm-up") {
  levin::StateDict state;
  levin::Optimizer(json(R"({"name": "sgd", "options": {"lr": 0.5}})"),
                   {{"w", torch::ones({1})}})
      .save(state);
  auto optimizer = scheduled_by(json(
      R"({"name": "constant", "warmup": {"steps": 2, "start_factor": 0.5}})"));
  optimizer.load(state);
  for (const double rate : {0.25, 0.375, 0.5}) {
    CHECK(optimizer.lr() == rate);
    optimizer.step_lr_scheduler();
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
