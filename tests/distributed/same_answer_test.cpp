#include "ways_to_train.h"

using namespace testing;

namespace {

/// The samples that the ranks trained on in an epoch.
Tensor ids_in(const Job& job, int size, int epoch) {
  std::vector<Tensor> ids;
  ids.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    ids.push_back(
        job.seen("plain", rank).tensor("ids/" + std::to_string(epoch)));
  }
  return torch::cat(ids);
}

}  // namespace

TEST_CASE("1, 2 and 3 ranks end with the same weights and metrics") {
  const Configs configs = ways_to_train();
  const Job alone;
  alone.run_on(1, configs);

  const StateDict plain = alone.seen("plain", 0);
  const auto change_of = [&](const std::string& name) {
    return gap(plain.tensor("weights/" + name),
               plain.tensor("initial/weights/" + name));
  };
  CHECK(change_of("twice.weight") > 1e-3);
  CHECK(change_of("rare.weight") > 1e-3);
  CHECK(change_of("unused.weight") == 0);
  CHECK(plain.number("results/val_samples") == 43);
  CHECK(alone.seen("monitors", 0).integer("step") == 14);

  for (const int size : {2, 3}) {
    const Job job;
    job.run_on(size, configs);
    check_ends_as_alone(job, size, alone, configs);

    CHECK(ids_in(job, size, 0).msort().equal(torch::arange(43)));
    CHECK(ids_in(job, size, 1).msort().equal(torch::arange(43)));
    CHECK_FALSE(ids_in(job, size, 0).equal(ids_in(job, size, 1)));
  }
}

TEST_CASE("compiled steps on 3 ranks end as eager ones on 1 rank do") {
  Configs configs = replayable_ways();
  const Job alone;
  alone.run_on(1, configs);

  configs = each(compiled, configs);
  const Job job;
  job.run_on(3, configs);
  for (const auto& entry : configs) {
    const std::string& way = entry.first;
    CAPTURE(way);
    check_same_end(alone.seen(way, 0), job.seen(way, 0), 1e-10);
    check_same_end(job.seen(way, 0), job.seen(way, 2), 0);
    if (way != "replayable_adversarial") {
      CHECK(job.seen(way, 0).integer("calls") <
            alone.seen(way, 0).integer("calls"));
    }
  }
}

TEST_CASE(
    "in float32, with fractional weights, ranks differ only by rounding") {
  const Configs configs = {{"narrow", scenario("classify", R"({
    "trainer": {"precision": "32-true", "accumulate_grad_batches": 2},
    "optimizer": {"name": "sgd", "options": {"lr": 0.1}},
    "model": {"way": "weighted", "token_weight": 0.001}})")}};
  const Job alone;
  const Job job;
  alone.run_on(1, configs);
  job.run_on(3, configs);

  REQUIRE(job.seen("narrow", 0).tensor("weights/head.bias").scalar_type() ==
          torch::kFloat);
  check_same_end(alone.seen("narrow", 0), job.seen("narrow", 2), 1e-5);
}

TEST_CASE("masked graphs train alike on any ranks, with or without padding") {
  const Options regular = scenario("classify_graphs", R"({
    "trainer": {"max_epochs": 2, "accumulate_grad_batches": 2, "sync_batchnorm": true},
    "optimizer": {"name": "sgd", "options": {"lr": 0.1}},
    "metrics": [{"name": "accuracy"}]})");
  const Options padded = regular.with("model.is_padded", "true");
  const Configs configs = {{"regular", regular},
                           {"padded", padded},
                           {"both", compiled(sharded(padded))}};
  const Job alone;
  const Job job;
  alone.run_on(1, configs);
  job.run_on(3, configs);

  const StateDict wanted = alone.seen("regular", 0);
  check_same_end(wanted, alone.seen("padded", 0), 1e-10);
  check_same_end(wanted, job.seen("regular", 2), 1e-10);
  check_same_end(wanted, job.seen("padded", 2), 1e-10);
  check_same_end(wanted, job.seen("both", 1), 1e-10);
}

TEST_CASE("gradients travel during backward, once in a window") {
  const Options windows = scenario(
      "count_collectives",
      R"({"trainer": {"precision": "32-true", "accumulate_grad_batches": 2}})");
  const Job job;
  job.run_on(2, {{"one_bucket", windows},
                 {"four_buckets", windows.with("trainer.bucket_cap_mb", "0")}});

  // Besides the buckets, the ranks agree on stopping, in one collective.
  const StateDict one = job.seen("one_bucket", 1);
  CHECK(one.integer("first_batch") == 0);
  CHECK(one.integer("second_batch") == 2);
  CHECK(one.integer("epoch_end") <= 3);  // for eleven logged names

  const StateDict four = job.seen("four_buckets", 1);
  CHECK(four.integer("first_batch") == 0);
  CHECK(four.integer("in_backward") == 2);
  CHECK(four.integer("second_batch") == 5);
}
