// An optimizer's state follows the rows of a parameter that is resized.
#include <levin/optim/optimizer_parts.h>

#include "support/testing.h"

using namespace testing;

namespace {

using MakeOptimizer =
    std::function<levin::Optimizer(const levin::NamedTensors&)>;

MakeOptimizer by_name(const std::string& spec) {
  return [spec](const levin::NamedTensors& parameters) {
    return levin::Optimizer(json(spec), parameters);
  };
}

template <typename Kind, typename KindOptions>
MakeOptimizer from_libtorch(const KindOptions& options) {
  return [options](const levin::NamedTensors& parameters) {
    return levin::Optimizer(
        std::make_shared<Kind>(parameters.values(), options), parameters);
  };
}

/// Two parameters, of which `rows` is resized from three rows to four.
struct Resized {
  explicit Resized(const MakeOptimizer& make)
      : optimizer(make({{"rows", rows}, {"other", other}})) {}

  void step() {
    optimizer.step([&] {
      optimizer.zero_grad();
      Tensor loss = rows.pow(4).sum() + other.pow(4).sum();
      loss.backward();
      return loss;
    });
  }

  void resize() {
    optimizer.zero_grad();
    rows.set_data(placed("[[0.1, 0.2], [0.3, 0.4], [0.5, 0.6], [0.7, 0.8]]"));
    optimizer.parts().algorithm->resize(rows,
                                        placed("[2, -1, 0, 2]").to(at::kLong));
  }

  levin::StateDict state() const {
    levin::StateDict all;
    optimizer.save(all);
    return all.under("state/");
  }

  Tensor rows = placed("[[1, 0.5], [-0.3, 0.2], [0.7, -0.9]]").requires_grad_();
  Tensor other =
      placed("[[0.4, 0.1], [0.2, 0.3], [0.6, 0.5]]").requires_grad_();
  levin::Optimizer optimizer;
};

}  // namespace

TEST_CASE("each new row takes the state of its old row, or starts afresh") {
  namespace optim = torch::optim;
  const auto [make, fresh] = GENERATE(table<MakeOptimizer, double>({
      {by_name(R"({"name": "sgd", "options": {"momentum": 0.9}})"), 0},
      {by_name(R"({"name": "adamw", "options": {"amsgrad": true}})"), 0},
      {by_name(R"({"name": "rmsprop", "options": {"centered": true}})"), 0},
      {by_name(
           R"({"name": "adagrad", "options": {"initial_accumulator_value": 3}})"),
       3},
      {by_name(R"({"name": "lion"})"), 0},
      {by_name(R"({"name": "muon"})"), 0},
      {from_libtorch<optim::Adam>(optim::AdamOptions()), 0},
      {from_libtorch<optim::Adagrad>(
           optim::AdagradOptions().initial_accumulator_value(3)),
       3},
  }));
  Resized run(make);
  CAPTURE(run.optimizer.name());
  run.step();
  run.step();
  const levin::StateDict before = run.state();
  REQUIRE_FALSE(before.under("rows/").empty());

  run.optimizer.parts().algorithm->resize(placed("[1]"),
                                          placed("[0]").to(at::kLong));
  run.resize();
  const levin::StateDict after = run.state();
  REQUIRE(after.names() == before.names());
  for (const auto& name : before.names()) {
    CAPTURE(name);
    Tensor wanted = before.tensor(name);
    if (name.starts_with("rows/") && wanted.dim() > 0) {
      wanted = torch::stack({wanted[2], torch::full_like(wanted[0], fresh),
                             wanted[0], wanted[2]});
    }
    CHECK(gap(after.tensor(name), wanted) == 0);
  }

  const CapturedErrors notices;
  run.step();
  CHECK(notices.text().empty());
}

TEST_CASE("after a resize, L-BFGS starts its history over") {
  const MakeOptimizer make =
      GENERATE(by_name(R"({"name": "lbfgs", "options": {"max_iter": 3}})"),
               from_libtorch<torch::optim::LBFGS>(
                   torch::optim::LBFGSOptions().max_iter(3)));
  Resized trained(make);
  trained.step();
  REQUIRE_FALSE(trained.state().empty());
  trained.resize();
  CHECK(trained.state().empty());

  Resized untrained(make);
  untrained.resize();
  untrained.other.set_data(trained.other.detach().clone());
  trained.step();
  untrained.step();
  CHECK(gap(trained.rows, untrained.rows) == 0);
}
