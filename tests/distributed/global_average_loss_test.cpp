#include "job.h"

using namespace testing;

namespace {

constexpr std::string_view kLosses =
    "[0.31, -0.87, 0.05, 0.66, -0.12, -0.49, 0.93, -0.7, 0.28, 0.57]";

Options averaging(std::string_view counts, std::string_view options) {
  return scenario("average_losses")
      .with("model.losses", kLosses)
      .with("model.counts", counts)
      .with("model.options", options);
}

/// What the metric must give for the losses from `first` to before `end`.
Tensor mean_over(const Options& config, int64_t first, int64_t end) {
  const Options model = config["model"];
  const auto part = [&](const char* key) {
    return model.get<Tensor>(key).slice(0, first, end);
  };
  const auto losses = part("losses").to(torch::kFloat).to(torch::kDouble);
  const auto count = part("counts").sum();
  const auto sum = model["options"].get("take_avg_loss", true)
                       ? (losses * part("counts")).sum()
                       : losses.sum();
  return (sum / count).masked_fill(count == 0, NAN);
}

/// With one and two ranks, these are the 24 cases of the test of NeMo's metric.
Configs twelve_cases() {
  Configs cases;
  for (const char* counts : {"[17, 4, 99, 63, 1, 28, 75, 40, 9, 52]",
                             "[81, 6, 33, 97, 12, 0, 0, 0, 0, 0]",
                             "[0, 0, 0, 0, 0, 0, 0, 0, 0, 0]"}) {
    for (const char* syncs : {"false", "true"}) {
      for (const char* takes_average : {"false", "true"}) {
        cases.emplace(std::to_string(cases.size()),
                      averaging(counts, "{}")
                          .with("model.options.dist_sync_on_step", syncs)
                          .with("model.options.take_avg_loss", takes_average));
      }
    }
  }
  return cases;
}

void check_case(const Options& config, const StateDict& seen, int rank,
                int size) {
  const bool syncs = config["model"]["options"].get<bool>("dist_sync_on_step");
  for (int i = rank; i < 10; i += size) {
    CAPTURE(i);
    const auto expected = syncs ? mean_over(config, i - rank, i - rank + size)
                                : mean_over(config, i, i + 1);
    CHECK(gap(seen.tensor("forward/" + std::to_string(i)), expected) < 1e-12);
  }

  // compute() was called after every batch, and has counted nothing twice.
  CHECK(gap(seen.tensor("compute"), mean_over(config, 0, 10)) < 1e-12);
  CHECK(gap(seen.tensor("again"), mean_over(config, 0, 10)) < 1e-12);
}

}  // namespace

TEST_CASE("global_average_loss is the weighted mean over all ranks") {
  const int size = GENERATE(1, 2);
  const Configs cases = twelve_cases();
  REQUIRE(cases.size() == 12);
  const Job job;
  job.run_on(size, cases);

  for (const auto& [name, config] : cases) {
    for (int rank = 0; rank < size; ++rank) {
      CAPTURE(size, rank, config["model"].to_json());
      check_case(config, job.seen(name, rank), rank, size);
    }
  }
}

TEST_CASE("a process group limits global_average_loss") {
  const Job job;
  job.run_on(3, {{"ends", averaging("[1, 1, 3, 2, 4, 2]", R"({
                    "process_group": [0, 2], "dist_sync_on_step": true})")
                              .with("model.losses", "[1, 2, 5, 3, 7, 9]")}});

  for (const int rank : {0, 2}) {
    const StateDict seen = job.seen("ends", rank);
    CHECK(seen.number("forward/" + std::to_string(rank)) == (1 + 15) / 4.0);
    CHECK(seen.number("compute") == (1 + 15 + 6 + 18) / 8.0);
  }
  CHECK(job.seen("ends", 1).number("forward/1") == 2);
  CHECK(job.seen("ends", 1).number("compute") == (2 + 28) / 5.0);
}
