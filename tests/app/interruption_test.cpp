// Real processes, signalled and killed.
#include <csignal>
#include <random>
#include <thread>

#include <levin/train/checkpoint/checkpoint_file.h>

#include "noisy_run.h"

using namespace testing;

namespace {

std::vector<std::string> long_run(const TempDir& root) {
  return noisy_run(root, {"fit", "--trainer.max_epochs=12"});
}

fs::path last_checkpoint(const TempDir& root) {
  return root / *files_in(root.path()).rbegin() / "checkpoints/last.ckpt";
}

int64_t saved_step(const TempDir& root) {
  return fs::is_empty(root.path()) || !fs::exists(last_checkpoint(root))
             ? 0
             : levin::detail::read_checkpoint(last_checkpoint(root))
                   .state.integer("progress/global_step");
}

/// Finishes the run, and compares it with one that was never stopped.
void check_against_unbroken(const TempDir& root) {
  static const TempDir unbroken;
  static const Outcome expected = run(long_run(unbroken));
  const Outcome resumed = run(long_run(root));
  INFO(resumed.err);
  REQUIRE(resumed.status == 0);
  CHECK(resumed.out == expected.out);
  CHECK_THAT(resumed.err, !ContainsSubstring("skipped"));

  const auto own = levin::detail::read_checkpoint(last_checkpoint(root));
  const auto theirs = levin::detail::read_checkpoint(last_checkpoint(unbroken));
  for (const auto& name : theirs.weights.names()) {
    CHECK(own.weights.tensor(name).equal(theirs.weights.tensor(name)));
  }
  CHECK(logged_rows(own.path.parent_path().parent_path()) ==
        logged_rows(unbroken / "version_0"));
}

}  // namespace

TEST_CASE("a signal finishes the step, saves, and sets the exit status") {
  const int signal = GENERATE(SIGTERM, SIGINT, SIGHUP);
  const TempDir root;
  auto command = long_run(root);
  command.emplace_back(
      "--trainer.max_epochs=-1");  // so that it cannot end first
  command.emplace_back("--callbacks[1].options.every_n_train_steps=1000000");
  Process process(command);
  wait_until([&] { return fs::exists(root / "version_0/metrics.csv"); });
  process.signal(signal);

  const Outcome outcome = process.wait();
  CHECK(outcome.status == 128 + signal);
  CHECK_THAT(outcome.err, ContainsSubstring("--trainer.resume=auto"));
  CHECK(saved_step(root) ==
        std::ssize(logged(root / "version_0", "train_loss_step")));
}

TEST_CASE("a run that a signal stopped resumes to the same bits") {
  const TempDir root;
  Process process(long_run(root));
  wait_until([&] { return saved_step(root) > 0; });
  process.signal(SIGTERM);
  process.wait();
  check_against_unbroken(root);
}

TEST_CASE("a run that is killed at random moments resumes to the same bits") {
  // Every step saves, and saving takes most of the time. So most kills fall in
  // a save.
  std::mt19937 random(GENERATE(1, 2, 3));
  const TempDir root;
  for (int kill = 0; kill < 2; ++kill) {
    const int64_t step =
        saved_step(root) + 1 + static_cast<int64_t>(random() % 12);
    Process process(long_run(root));
    wait_until(
        [&] { return saved_step(root) >= step || !process.is_running(); });
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 3000));
    process.signal(SIGKILL);
    process.wait();
  }
  check_against_unbroken(root);
}
