// The loss is w * mean(x), so with SGD at a rate of 1 each step takes the mean
// of its batch off w.
#include "job.h"

using namespace testing;

namespace {

Options slope(std::string_view model) {
  return scenario("fit_scalar",
                  R"({"optimizer": {"name": "sgd", "options": {"lr": 1}}})")
      .merged(Options().with("model", model));
}

}  // namespace

TEST_CASE("ranks with uneven data count each sample once") {
  const Job job;
  job.run_on(
      2,
      {{"ones", slope(R"({"values": [1, 1, 1, 1, 1], "batch": 5})")},
       {"spike", slope(R"({"values": [10, 0, 0, 0, 0], "batch": 2})")},
       {"idle", slope(R"({"values": [1, 2, 6], "batch": 1})")},
       {"short", slope(R"({"streams": [[[1], [2], [4]], [[3], [8, 8]]]})")},
       {"skip", slope(R"({"streams": [[[1], [2], [4]], [[3], [-1], [6]]]})")},
       {"all_skip", slope(R"({"streams": [[[1], [-1]], [[3], [-1]]]})")}});

  for (const int rank : {0, 1}) {
    CAPTURE(rank);

    // Rank 0 has 3 samples and rank 1 has 2. A floored mean weight gives 1.25.
    CHECK(job.seen("ones", rank).number("results/val_x") == 1);

    // Padding the last batch would give 3.33.
    const StateDict spike = job.seen("spike", rank);
    CHECK(spike.number("results/val_x") == 2);
    CHECK(spike.tensor("predictions").equal(numbers("[10, 0, 0, 0, 0]")));

    // Rank 1 never has a sample.
    const StateDict idle = job.seen("idle", rank);
    CHECK(idle.number("weights/w") == near(-9));
    CHECK(idle.number("results/val_x") == 3);
    CHECK_FALSE(idle.contains("results/rank_1"));

    const StateDict uneven = job.seen("short", rank);
    CHECK(uneven.number("weights/w") == near(-(2 + 6 + 4)));
    CHECK(uneven.number("results/val_x") == near(26.0 / 6));
    CHECK(uneven.number("results/rank_0") == near(7.0 / 3));
    CHECK(uneven.number("results/rank_1") == near(19.0 / 3));
    CHECK(uneven.tensor("predictions").equal(numbers("[1, 3, 2, 8, 8, 4]")));

    CHECK(job.seen("skip", rank).number("weights/w") == near(-(2 + 2 + 5)));
    CHECK(job.seen("all_skip", rank).number("weights/w") == near(-2));
  }
}

TEST_CASE("a monitor follows rank 0 where a metric differs between ranks") {
  // The loss is negative. It falls in each epoch on rank 0, and is 0 on rank 1.
  const Options config =
      slope(R"({"streams": [[[2]], [[0]]]})").merged(json(R"({
    "trainer": {"max_epochs": 4},
    "metrics": [{"name": "global_average_loss", "options": {"process_group": [0]}}],
    "callbacks": [{"name": "early_stopping",
                   "options": {"monitor": "val_global_average_loss", "patience": 1}}]})"));
  const Job job;
  job.run_on(2, {{"own", config}});

  CHECK(job.seen("own", 0).number("results/val_global_average_loss") == -8);
  CHECK(job.seen("own", 1).number("results/val_global_average_loss") == 0);
  CHECK(job.seen("own", 1).number("weights/w") == -4);
}
