#include <csignal>

#include "saving.h"
#include "ways_to_train.h"

using namespace testing;

namespace {

void check_failed(const Outcome& outcome, const std::string& message) {
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, ContainsSubstring(message));
}

}  // namespace

TEST_CASE("when a rank throws, all end with its message") {
  const int thrower = GENERATE(0, 2);
  const auto outcomes = Job().launch(
      3, {{"fire", with_mishap(scenario("classify"), thrower, 2, "throw")}});

  check_failed(outcomes[thrower], "the sensor is on fire");
  for (const int other : {1, 2 - thrower}) {
    check_failed(outcomes[other],
                 c10::str("rank ", thrower, " failed: the sensor is on fire"));
  }
}

TEST_CASE("the message also comes through a group that was wrapped before") {
  Job job;
  const Options config =
      with_mishap(scenario("classify", R"({"model": {"own_group":
    {"size": 2, "file": "store", "was_wrapped_before": true}}})"),
                  0, 2, "throw");
  for (const std::string rank : {"0", "1"}) {
    job.start_with(
        {}, {{"fire" + rank, config.with("model.own_group.rank", rank)}});
  }
  check_failed(job.wait()[1], "rank 0 failed: the sensor is on fire");
}

TEST_CASE("when a rank dies, the others end without waiting for the timeout") {
  const int victim = GENERATE(0, 2);
  const auto outcomes = Job().launch(
      3, {{"death", with_mishap(scenario("classify"), victim, 2, "kill")}});

  CHECK(outcomes[victim].status == -SIGKILL);
  for (const int other : {1, 2 - victim}) {
    check_failed(outcomes[other], "lost the connection to another rank");
  }
}

TEST_CASE(
    "a rank that dies before a sharded or a synced collective hangs none") {
  const int victim = GENERATE(0, 1);
  const char* when =
      GENERATE("after the batch", "before backward", "in a save");
  CAPTURE(victim, when);
  Job job;
  const Options config =
      with_mishap(saving_in(job.folder / "runs", sharded(normalized("{}"))),
                  victim, 9, "kill")
          .with("model.mishaps[0].when", when);
  const auto outcomes = job.launch(3, {{"death", config}});

  CHECK(outcomes[victim].status == -SIGKILL);
  for (const int other : {2, 1 - victim}) {
    check_failed(outcomes[other], "lost the connection to another rank");
  }
}

TEST_CASE("a parent reports the death of its child") {
  const Job job;
  const Options config = with_mishap(scenario("classify"), 1, 2, "kill");
  check_failed(
      run(job.command({{"death", config.with("trainer.devices", "2")}})),
      "rank 1 was killed by signal 9");
}

TEST_CASE("when a rank stalls, the others end at the timeout") {
  // The first config only gives the ranks as long as they need to start.
  const Options stall = with_mishap(scenario("classify"), 1, 2, "stall");
  const Configs configs = {{"a", scenario("classify")},
                           {"b", stall.with("trainer.timeout", "3")}};
  Job job;
  job.start(1, 2, configs);
  check_failed(job.start(0, 2, configs).wait(),
               "another rank did not answer within trainer.timeout");
}

TEST_CASE("a rank that never comes is named") {
  Job job;
  const Configs configs = {
      {"alone", scenario("classify", R"({"trainer": {"timeout": 0.5}})")}};
  check_failed(job.start(0, 3, configs).wait(),
               "ranks 1, 2 of 3 did not join within 0.5 s");
  check_failed(job.start(1, 3, configs).wait(), "rank 0 did not answer there");
}

TEST_CASE("ranks that differ are told so at the start") {
  Job job;
  job.start(0, 2, {{"ours", scenario("classify")}});
  job.start(1, 2, {{"theirs", scenario("classify", R"({
    "model": {"width": 4}, "metrics": [{"name": "accuracy"}],
    "regularizers": [{"name": "l2"}]})")}});

  for (const Outcome& outcome : job.wait()) {
    check_failed(outcome, "ranks 0 and 1 differ");
    check_failed(outcome, "only rank 1 has the trainable tensor head.weight");
    check_failed(outcome, "only rank 1 has metrics: [accuracy]");
    check_failed(outcome, "only rank 1 has regularizers:");
  }
}
