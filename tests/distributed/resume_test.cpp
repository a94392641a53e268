#include <array>
#include <csignal>

#include "saving.h"

using namespace testing;

namespace {

int64_t count_in(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), {});
}

int64_t occurrences(const std::string& text, const std::string& part) {
  int64_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) {
    ++count;
  }
  return count;
}

}  // namespace

TEST_CASE("a signal to one rank stops all at one step, with one checkpoint") {
  const int signalled = GENERATE(0, 1);
  Job job;
  const auto root = job.folder / "runs";
  const Configs configs = {{"endless", with_mishap(saving_to(root, R"({
       "trainer": {"max_epochs": -1},
       "callbacks": [{"name": "model_checkpoint", "options": {"save_top_k": 0}}]})"),
                                                   0, 3, "nap")}};
  const std::array ranks = {&job.start(0, 2, configs),
                            &job.start(1, 2, configs)};
  job.sleeper(0);
  ranks.at(signalled)->signal(SIGTERM);

  for (const Outcome& outcome : job.wait()) {
    INFO(outcome.err);
    REQUIRE(outcome.status == 128 + SIGTERM);
  }
  CHECK(job.seen("endless", 0).integer("step") == saved_step(root));
  CHECK(job.seen("endless", 1).integer("step") == saved_step(root));
  CHECK(count_in(root / "version_0/checkpoints") == 1);
  check_same_end(job.seen("endless", 0), job.seen("endless", 1), 0);
}

TEST_CASE("one rank's request stops all, and only rank 0 logs and draws") {
  const Job job;
  const auto root = job.folder / "runs";
  const Outcome outcome =
      job.run_on(2, {{"stopped", with_mishap(saving_to(root, R"({
        "trainer": {"enable_model_summary": true, "logger": true}})"),
                                             1, 4, "stop")}});

  CHECK(job.seen("stopped", 0).integer("step") == 4);
  CHECK(job.seen("stopped", 1).integer("step") == 4);
  CHECK(saved_step(root) == 4);

  CHECK(count_in(root) == 1);
  CHECK(occurrences(outcome.err, "unused") == 1);  // a layer in the summary
  int event_files = 0;
  for (const auto& file : fs::directory_iterator(root / "version_0")) {
    event_files +=
        file.path().filename().string().starts_with("events") ? 1 : 0;
  }
  CHECK(event_files == 1);

  // A header, four steps, the validation and the epoch.
  CHECK(occurrences(read(root / "version_0/metrics.csv"), "\n") == 7);
}

TEST_CASE("a run on two ranks resumes to the same bits") {
  // Dropout, batch norm and the regularizer give each rank a state of its own.
  constexpr std::string_view kNoisy = R"({
    "trainer": {"accumulate_grad_batches": 2, "bucket_cap_mb": 0.0003},
    "regularizers": [{"name": "baseline"}],
    "callbacks": [{"name": "model_checkpoint", "options": {"every_n_train_steps": 3}}],
    "model": {"way": "noisy"}})";
  const char* shards = GENERATE("false", "true");
  Job job;
  const Options whole = saving_to(job.folder / "unbroken", kNoisy)
                            .with("trainer.shard_optimizer", shards);
  const Options broken = saving_to(job.folder / "broken", kNoisy)
                             .with("trainer.shard_optimizer", shards);

  const auto first =
      job.launch(2, {{"a", whole}, {"b", with_mishap(broken, 1, 5, "term")}});
  REQUIRE(first[0].status == 128 + SIGTERM);
  CHECK(saved_step(job.folder / "broken") == 5);

  const auto second =
      job.launch(2, {{"c", with_mishap(broken, 1, 10, "kill")}});
  REQUIRE(second[1].status == -SIGKILL);
  CHECK(saved_step(job.folder / "broken") == 9);

  const Outcome last = job.run_on(2, {{"d", broken}});
  CHECK(occurrences(last.err, "resuming from") == 1);
  check_same_end(job.seen("a", 0), job.seen("d", 0), 0);
  check_same_end(job.seen("a", 1), job.seen("d", 1), 0);
  CHECK(read(job.folder / "broken/version_0/metrics.csv") ==
        read(job.folder / "unbroken/version_0/metrics.csv"));
}

TEST_CASE("a run resumes on another number of ranks, with a notice") {
  const Job job;
  const Options broken = saving_to(job.folder / "broken");
  job.run_on(2, {{"whole", saving_to(job.folder / "unbroken")},
                 {"start", broken.with("trainer.max_steps", "4")}});

  CHECK_THAT(
      job.run_on(3, {{"more", broken.with("trainer.max_steps", "10")}}).err,
      ContainsSubstring("saved on 2 ranks and goes on with 3"));
  CHECK_THAT(job.run_on(1, {{"fewer", broken}}).err,
             ContainsSubstring("saved on 3 ranks and goes on with 1"));
  check_same_end(job.seen("whole", 0), job.seen("fewer", 0), 1e-10);
}

TEST_CASE(
    "a window of supervised losses and a resized weight resume on other "
    "ranks") {
  // The validation after the third batch saves in the middle of a window.
  constexpr std::string_view kCounted = R"({
    "trainer": {"max_epochs": 1, "accumulate_grad_batches": 2, "val_check_interval": 3},
    "losses": [{"name": "cross_entropy", "options": {"weight": [0.2, 1, 5]}},
               {"name": "focal", "options": {"ignore_index": 1}}],
    "metrics": [], "model": {"resizes": true}})";
  Job job;
  const Options broken =
      saving_to(job.folder / "broken", kCounted)
          .with("trainer.shard_optimizer", GENERATE("false", "true"));
  const auto first =
      job.launch(3, {{"a", saving_to(job.folder / "unbroken", kCounted)},
                     {"b", with_mishap(broken, 1, 2, "throw")}});
  REQUIRE(first[1].status == 1);
  const auto saved = last_checkpoint(job.folder / "broken");
  REQUIRE(saved.state.integer("progress/batches_in_window") == 1);
  REQUIRE(saved.weights.tensor("codes").size(0) == 3);

  job.run_on(2, {{"c", broken}});
  check_same_end(job.seen("a", 0), job.seen("c", 1), 1e-10);
}
