#include "saving.h"
#include "ways_to_train.h"

using namespace testing;

namespace {

constexpr std::string_view kMuon = R"({"optimizers": [
    {"name": "muon", "parameters": ["alias", "rare.weight", "head.weight"]},
    {"name": "adamw"}]})";

Configs ways_to_shard() {
  Configs configs = ways_to_train();
  for (const std::string name : {"lion", "rmsprop", "adagrad"}) {
    configs[name] = classifier("{}").with("optimizer.name", name);
  }
  configs["muon"] = classifier(kMuon);
  configs["transposing"] =
      classifier(R"({"model": {"way": "transposing", "resizes": true}})");
  configs["by_value"] = classifier(R"({"trainer": {
      "gradient_clip_val": 0.02, "gradient_clip_algorithm": "value"}})");
  configs["watched"] = classifier(R"({"model": {"watcher": 0},
                                      "trainer": {"gradient_clip_val": 0.2}})");
  return configs;
}

}  // namespace

TEST_CASE("a sharded optimizer on 2 and 3 ranks ends as a whole one does") {
  const Configs configs = ways_to_shard();
  const Job alone;
  alone.run_on(1, configs);

  for (const int size : {2, 3}) {
    const Job job;
    const Outcome outcome = job.run_on(size, each(sharded, configs));
    check_ends_as_alone(job, size, alone, configs);

    // A rank has only its piece of a gradient, unless any rank has a look.
    CHECK(job.seen("plain", 0).integer("has_gradient") == 0);
    CHECK(gap(job.seen("watched", 0).tensor("gradient"),
              alone.seen("watched", 0).tensor("gradient")) < 1e-10);
    CHECK_THAT(outcome.err,
               ContainsSubstring("every rank keeps all the state") &&
                   !ContainsSubstring("muon"));
  }
}

TEST_CASE("a sharded optimizer works with compiled steps") {
  Configs configs = replayable_ways();
  const Job alone;
  alone.run_on(1, configs);

  configs = each(compiled, configs);
  const Job job;
  job.run_on(3, each(sharded, configs));
  check_ends_as_alone(job, 3, alone, configs);
  CHECK(job.seen("replayable", 0).integer("calls") <
        alone.seen("replayable", 0).integer("calls"));
}

TEST_CASE("a sharded run writes an ordinary checkpoint, for any ranks") {
  const Options config = GENERATE(normalized("{}"), classifier(kMuon));
  const Job job;
  const Options whole = saving_in(job.folder / "unbroken", config);
  const Options broken = saving_in(job.folder / "broken", config);
  const auto until = [&](const char* steps) {
    return broken.with("trainer.max_steps", steps);
  };
  job.run_on(1, {{"whole", whole}});

  job.run_on(3, {{"a", sharded(until("4"))}});
  job.run_on(2, {{"b", sharded(until("8"))}});
  job.run_on(2, {{"c", until("11")}});
  job.run_on(3, {{"d", sharded(broken).with("trainer.checkpoint_in_background",
                                            "true")}});
  check_same_end(job.seen("whole", 0), job.seen("d", 2), 1e-10);

  const StateDict wanted =
      last_checkpoint(job.folder / "unbroken").entry("optimizers");
  const StateDict found =
      last_checkpoint(job.folder / "broken").entry("optimizers");
  REQUIRE(found.names() == wanted.names());
  for (const std::string& name : wanted.names()) {
    CAPTURE(name);
    CHECK(gap(found.tensor(name), wanted.tensor(name)) < 1e-10);
  }
}

TEST_CASE("a sharded state that is large enough to be mapped resumes") {
  const Options config = sharded(
      scenario("classify",
               R"({"model": {"width": 3000}, "trainer": {"max_epochs": 2}})"));
  const Job job;
  const Options broken = saving_in(job.folder / "broken", config);
  job.run_on(2, {{"a", config},
                 {"b", broken.with("trainer.max_steps", "4")},
                 {"c", broken}});
  check_same_end(job.seen("a", 1), job.seen("c", 1), 0);
}

TEST_CASE("a kept optimizer stays sharded, and refuses other ranks") {
  const Job job;
  job.run_on(2, {{"kept", sharded(scenario("keep_optimizer", R"({
      "trainer": {"precision": "32-true"}})"))}});

  for (const int rank : {0, 1}) {
    const StateDict seen = job.seen("kept", rank);
    CHECK(seen.tensor("state/lower.weight/exp_avg").numel() == 16);
    CHECK(seen.tensor("state/lower.weight/step").item<float>() == 2);
    CHECK_THAT(seen.text("error"),
               ContainsSubstring("still sharded over the 2 ranks of an earlier "
                                 "fit, but this one has 1"));
  }
}

TEST_CASE("an overflow in one rank's piece makes all ranks skip the step") {
  const Options config = scenario("classify", R"({
      "trainer": {"precision": "16-mixed", "gradient_clip_val": 1, "max_epochs": 2},
      "optimizer": {"name": "sgd", "options": {"lr": 0.1, "momentum": 0.9}},
      "regularizers": [{"name": "l2", "weight": 0.1}]})");
  const Job job;
  job.run_on(3, {{"whole", saving_in(job.folder / "a", config)},
                 {"sharded", saving_in(job.folder / "b", sharded(config))}});
  const auto scale_in = [&](const char* root) {
    return last_checkpoint(job.folder / root).state.number("loss_scaler/scale");
  };
  CHECK(scale_in("a") < 65536);
  CHECK(scale_in("b") == scale_in("a"));
  CHECK(gap(job.seen("whole", 0).tensor("weights/head.weight"),
            job.seen("sharded", 2).tensor("weights/head.weight")) < 1e-3);
  check_same_end(job.seen("sharded", 0), job.seen("sharded", 2), 0);
}

TEST_CASE("a bad gradient in one rank's piece is named on all ranks") {
  Job job;
  const Options config =
      sharded(scenario("classify", R"({"model": {"way": "poisoned"}})"));
  for (const Outcome& outcome : job.launch(3, {{"bad", config}})) {
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err,
               ContainsSubstring(
                   R"(the gradient of "head.weight" at step 0 is not finite)"));
  }
}

TEST_CASE("gradients that travel as bfloat16 keep its precision") {
  const Options exact = scenario("classify", R"({
      "trainer": {"precision": "32-true", "max_steps": 1}, "model": {"watcher": 0}})");
  const Options rough = exact.with("trainer.gradient_compression", "bf16");
  const Job job;
  job.run_on(3, {{"exact", exact}, {"rough", rough}, {"both", sharded(rough)}});

  // Three roundings of the ranks' shares, and two of their sums.
  const Tensor wanted = job.seen("exact", 0).tensor("gradient");
  const double bound = 5 * 0x1p-8 * wanted.abs().max().item<double>();
  for (const char* way : {"rough", "both"}) {
    const double error = gap(job.seen(way, 0).tensor("gradient"), wanted);
    CHECK((error > bound / 100 && error < bound));
    check_same_end(job.seen(way, 0), job.seen(way, 2), 0);
  }
}
