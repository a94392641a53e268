// In one process. Several ranks are tried with the rest of distributed
// training.
#include "support/plugins.h"

namespace testing {
namespace {

std::shared_ptr<levin::GlobalAverageLoss> global_average(
    std::string_view options = "{}") {
  return Registry().create<levin::GlobalAverageLoss>("global_average_loss",
                                                     json(options));
}

TEST_CASE("forward gives the batch's average, and compute that of all") {
  const auto metric =
      levin::Registry().create<levin::GlobalAverageLoss>("global_average_loss");
  metric->update(torch::tensor(2.0), /*count=*/3);
  metric->update(torch::tensor(4.0), /*count=*/1);
  const torch::Tensor average = metric->compute();  // 2.5
  CHECK(number(average) == 2.5);
  CHECK(average.scalar_type() == torch::kDouble);

  CHECK(std::isnan(number(metric->forward(placed("4"), 0))));
  CHECK(number(metric->compute()) == 2.5);
  CHECK(number(metric->forward(placed("10"), 1)) == 10);
  CHECK(number(metric->compute()) == 4);

  metric->reset();
  CHECK(std::isnan(number(metric->compute())));
}

TEST_CASE("the average holds for every option, and across a save and a load") {
  const bool takes_average = GENERATE(true, false);
  const bool syncs = GENERATE(true, false);
  const auto options = c10::str(std::boolalpha, R"({"take_avg_loss": )",
                                takes_average, R"(, "dist_sync_on_step": )",
                                syncs, R"(, "process_group": [0]})");
  const auto first = global_average(options);
  CHECK(number(first->forward(placed("6"), 3)) == (takes_average ? 6 : 2));

  levin::StateDict state;
  first->save(state);
  CHECK(state.tensor("loss_sum").scalar_type() == torch::kDouble);
  CHECK(state.tensor("num_measurements").scalar_type() == torch::kLong);
  const auto second = global_average(options);
  second->load(state);
  second->update(placed("-1"), 2);
  CHECK(number(second->compute()) == (takes_average ? 16 : 5) / 5.0);
}

TEST_CASE("the sum is kept in float64, and out of the graph") {
  const auto metric = global_average();
  metric->update(torch::tensor(0.1F).requires_grad_(), 3);
  CHECK(number(metric->compute()) == near(0.1F, 1e-15));
  CHECK_FALSE(metric->compute().requires_grad());

  metric->reset();
  constexpr int64_t kMany = int64_t{1} << 40;
  metric->update(torch::tensor(0.0F), kMany - 1);
  metric->update(torch::tensor(1.0F), 1);
  CHECK(number(metric->compute()) == 1.0 / kMany);
}

TEST_CASE("a NaN for no measurements does not poison the sum") {
  const auto metric = global_average(
      GENERATE(R"({"take_avg_loss": true})", R"({"take_avg_loss": false})"));
  metric->update(placed(R"("nan")"), 0);
  metric->update(placed("3"), 1);
  CHECK(number(metric->compute()) == 3);
  CHECK_THROWS_WITH(metric->update(placed("[1, 2]"), 1),
                    ContainsSubstring("a scalar loss"));
  CHECK_THROWS_WITH(metric->update(placed("1"), -1),
                    ContainsSubstring("at least 0"));
}

TEST_CASE("under a Trainer, a batch counts by Step::weight") {
  Scalar model;
  model.step = [](const Batch& batch) {
    return Step{.loss = batch["x"].sum(), .weight = number(batch["x"].sum())};
  };
  const auto results =
      levin::Trainer(quiet(R"({"metrics": [{"name": "global_average_loss"}]})"))
          .validate(model, loader_of("[1, 3]"));
  CHECK(results.at("val_global_average_loss") == 2.5);
}

}  // namespace
}  // namespace testing
