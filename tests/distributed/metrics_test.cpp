// Metrics on three ranks, of which the first has no data.
#include "job.h"
#include "metrics/cases.h"

namespace testing {
namespace {

Options measuring(const std::string& output, const std::string& metrics) {
  return scenario("measure", R"({"model": {"cuts": [0, 0, 2, 60]}})")
      .with("model.output", output)
      .with("model.metrics", "[" + metrics + "]");
}

/// The value that was logged cell by cell under `name`, in the shape of `like`.
Tensor logged_like(const Tensor& like, const std::string& name,
                   const StateDict& seen) {
  if (like.dim() == 0) {
    return seen.tensor(name);
  }
  std::vector<Tensor> cells;
  cells.reserve(like.size(0));
  for (int64_t i = 0; i < like.size(0); ++i) {
    cells.push_back(logged_like(like[i], c10::str(name, "/", i), seen));
  }
  return torch::stack(cells);
}

TEST_CASE("every rank gets torchmetrics' values, even one without data") {
  const auto cases = metric_cases();
  std::map<std::string, std::string> lists;
  for (size_t i = 0; i < cases.size(); ++i) {
    std::string& list = lists[cases[i].output_name];
    list += c10::str(list.empty() ? "" : ", ", R"({"name": ")", cases[i].name,
                     R"(", "as": "case_)", i, R"(", "options": )",
                     cases[i].options.to_json(), "}");
  }
  Configs configs = {{"none", measuring("logits", "")}};
  for (const auto& [output, list] : lists) {
    configs.emplace(output, measuring(output, list));
  }
  const Job job;
  job.run_on(3, configs);

  for (const int rank : {0, 1, 2}) {
    for (size_t i = 0; i < cases.size(); ++i) {
      const MetricCase& one = cases[i];
      CAPTURE(rank, one.name, one.output_name, one.options.to_json());
      CHECK(one.is_met_by(logged_like(one.value,
                                      c10::str("results/train_case_", i),
                                      job.seen(one.output_name, rank))));
    }

    // A large all-gather takes a second round, however many metrics share it.
    CHECK(job.seen("logits", rank).integer("collectives") ==
          job.seen("none", rank).integer("collectives") + 2);
  }
}

TEST_CASE("an epoch's metrics share one collective where they can") {
  const std::string mergeable = R"(
    {"name": "accuracy", "options": {"target_field": "labels"}},
    {"name": "iou", "options": {"target_field": "labels"}},
    {"name": "calibration_error", "options": {"target_field": "labels"}},
    {"name": "r2", "options": {"target_field": "values"}},
    {"name": "global_average_loss"}, {"name": "largest_output"})";
  const std::string older = R"({"name": "row_count"})";
  const Job job;
  job.run_on(3, {{"none", measuring("logits", "")},
                 {"shared", measuring("logits", mergeable)},
                 {"older", measuring("logits", older)},
                 {"both", measuring("logits", older + "," + mergeable)}});

  const auto logits = expected("metrics")["data"].get<Tensor>("logits");
  for (const int rank : {0, 1, 2}) {
    CAPTURE(rank);
    const auto added = [&](const char* name) {
      return job.seen(name, rank).integer("collectives") -
             job.seen("none", rank).integer("collectives");
    };
    CHECK(added("shared") == 1);
    CHECK(added("older") == 1);
    CHECK(added("both") == 2);

    const StateDict results = job.seen("both", rank).under("results/train_");
    CHECK(results.number("row_count") == 60);
    CHECK(results.number("largest_output") == number(logits.max()));
    CHECK(results.number("global_average_loss") == near(number(logits.mean())));
  }
}

}  // namespace
}  // namespace testing
