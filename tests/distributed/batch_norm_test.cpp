#include "ways_to_train.h"

using namespace testing;

namespace {

Configs ways_to_normalize() {
  const Options windows = normalized(
      R"({"trainer": {"accumulate_grad_batches": 2, "gradient_clip_val": 0.5}})");
  const Options with_losses = windows.with("losses", R"([
      {"name": "cross_entropy", "options": {"weight": [0.2, 1, 5]}},
      {"name": "focal", "options": {"ignore_index": 1}}])");
  const Options recomputing = windows.with("model.recomputes", "true");
  return {{"plain", normalized(R"({"trainer": {"bucket_cap_mb": 0}})")},
          {"windows", windows},
          {"in_turns", windows.with("model.in_turns", "true")},
          {"masked", windows.with("model.way", "masked")},
          {"recomputed", recomputing},
          {"recomputed_masked", recomputing.with("model.way", "masked")},
          {"supervised", with_losses},
          {"manual", normalized(R"({"model": {"way": "manual"}})")},
          {"penalty", normalized(R"({"regularizers": [
              {"name": "gradient_penalty", "weight": 0.01,
               "options": {"mode": "input", "field": "x"}}]})")}};
}

}  // namespace

TEST_CASE("batch norm ends alike on 1, 2 and 3 ranks, compiled or not") {
  Configs configs = ways_to_normalize();
  configs["lbfgs"] = normalized(R"({"model": {"way": "masked"},
      "optimizer": {"name": "lbfgs", "options": {"lr": 0.1, "max_iter": 2}},
      "trainer": {"max_steps": 3}})");
  configs["inference"] = normalized(R"({"model": {"way": "inference"}})");
  const Job alone;
  alone.run_on(1, configs);

  for (const int size : {2, 3}) {
    const Job job;
    job.run_on(size, configs);
    check_ends_as_alone(job, size, alone, configs);
  }

  configs.erase("lbfgs");
  configs.erase("inference");
  configs = each(compiled, configs);
  const Job job;
  job.run_on(3, configs);
  check_ends_as_alone(job, 3, alone, configs);
  CHECK(job.seen("plain", 0).integer("calls") <
        alone.seen("plain", 0).integer("calls"));
}

TEST_CASE("a step is compiled even if the transport still holds its sums") {
  const Job job;
  job.run_on(2, {{"held", compiled(normalized(R"({
      "model": {"scenario": "normalize_with_held_sums"}})"))}});
  CHECK(job.seen("held", 1).integer("calls") < 10);
}

TEST_CASE("without sync_batchnorm, each rank normalizes its own slice") {
  const Configs configs = {{"own", normalized(R"({"model": {"samples": 40},
      "trainer": {"sync_batchnorm": false}})")}};
  const Job alone;
  const Job job;
  alone.run_on(1, configs);
  job.run_on(2, configs);
  CHECK(gap(alone.seen("own", 0).tensor("weights/rows.running_var"),
            job.seen("own", 0).tensor("weights/rows.running_var")) > 1e-3);
}

TEST_CASE("batch norm across ranks works in mixed precision") {
  const Configs configs = {{"mixed", normalized(R"({"model": {"samples": 40},
          "trainer": {"precision": "bf16-mixed", "max_steps": 1}})")}};
  const Job alone;
  const Job job;
  alone.run_on(1, configs);
  job.run_on(3, configs);
  for (const char* name : {"planes.running_var", "rows.running_mean"}) {
    const std::string key = std::string("weights/") + name;
    CHECK(gap(alone.seen("mixed", 0).tensor(key),
              job.seen("mixed", 2).tensor(key)) < 2e-3);
  }
}

TEST_CASE("ranks that cannot share their statistics all say why") {
  const auto [config, message] = GENERATE(table<std::string, std::string>(
      {{R"({"model": {"way": "lopsided"}})",
        "but rank 1 is in a batch norm of 6 channels"},
       {R"({"model": {"samples": 41}})",
        "all ranks together have 1 value for each channel"}}));
  Job job;
  for (const Outcome& outcome : job.launch(3, {{"bad", normalized(config)}})) {
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, ContainsSubstring(message));
  }
}

TEST_CASE("a rank without samples for an adversary's batch norm hangs nobody") {
  const Options config = adversarial_example()
                             .with("trainer.sync_batchnorm", "true")
                             .with("model.normalizes", "true")
                             .with("losses[0].options.split_batch", "true")
                             .with("losses[0].options.adversary_steps", "3");
  Job job;
  for (const Outcome& outcome : job.launch(3, {{"bad", config}})) {
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err,
               ContainsSubstring("about to step a plugin's own network"));
  }
}
