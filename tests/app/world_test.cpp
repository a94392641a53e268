// Terminals, pipes and disks around a real process.
#include <csignal>

#include <sys/stat.h>

#include <levin/train/checkpoint/checkpoint_file.h>

#include "noisy_run.h"

using namespace testing;

namespace {

/// The script gets the run's command as "$@".
std::vector<std::string> in_shell(const std::string& script,
                                  const TempDir& root,
                                  const std::vector<std::string>& more) {
  std::vector<std::string> command = {"bash", "-c", script, "bash"};
  std::ranges::copy(noisy_run(root, more), std::back_inserter(command));
  return command;
}

int64_t last_step(const TempDir& root) {
  return levin::detail::read_checkpoint(root /
                                        "version_0/checkpoints/last.ckpt")
      .state.integer("progress/global_step");
}

// 52 samples in batches of 8 are four windows, and there are three epochs.
constexpr int64_t kStepsOfFit = 12;

// Its reader has ended before the program starts.
constexpr std::string_view kIntoClosedPipe =
    R"(exec 3> >(true); wait $!; exec "$@" 2>&3)";

}  // namespace

TEST_CASE("a fit goes on when its messages go into a closed pipe") {
  const TempDir root;
  const Outcome outcome =
      run(in_shell(std::string(kIntoClosedPipe), root,
                   {"fit", "--trainer.enable_progress_bar=true"}));
  CHECK(outcome.status == 0);
  CHECK(last_step(root) == kStepsOfFit);
}

TEST_CASE("Ctrl-C gives 130 even if it has ended a pipe's reader too") {
  const TempDir root;
  Process process(in_shell(std::string(kIntoClosedPipe), root,
                           {"fit", "--trainer.max_epochs=-1"}));
  wait_until([&] { return fs::exists(root / "version_0/metrics.csv"); });
  process.signal(SIGINT);
  CHECK(process.wait().status == 130);
}

TEST_CASE("SIGHUP is left alone under nohup, and without handle_signals") {
  const TempDir root;
  const bool is_ignored = GENERATE(true, false);
  Process process(
      in_shell(is_ignored ? R"(trap "" HUP; exec "$@")" : R"(exec "$@")", root,
               {"fit", "--trainer.max_epochs=-1",
                is_ignored ? "--seed=3" : "--trainer.handle_signals=false"}));
  wait_until(
      [&] { return fs::exists(root / "version_0/checkpoints/last.ckpt"); });
  process.signal(SIGHUP);
  if (is_ignored) {
    const int64_t step = last_step(root);
    wait_until([&] { return last_step(root) > step + 3; });
    process.signal(SIGTERM);
  }
  CHECK(process.wait().status == (is_ignored ? 128 + SIGTERM : -SIGHUP));
}

TEST_CASE("results that cannot be printed are an error") {
  const TempDir root;
  REQUIRE(run(noisy_run(root, {"fit"})).status == 0);
  const std::string inspect =
      c10::str(build_dir() / "bin/levin", " inspect ",
               root / "version_0/checkpoints/last.ckpt");

  for (const std::string& program : {std::string(R"("$@")"), inspect}) {
    const Outcome outcome =
        run(in_shell(program + " >/dev/full", root, {"predict"}));
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, ContainsSubstring("standard output: cannot write"));
  }
}

TEST_CASE("closed standard streams leave the run's files clean") {
  const std::vector<std::string> fit = {"fit",
                                        "--trainer.enable_progress_bar=true"};
  const TempDir usual;
  const TempDir closed;
  run(noisy_run(usual, fit));
  run(in_shell(R"("$@" <&- >&- 2>&-)", closed, fit));

  CHECK(read(closed / "version_0/metrics.csv") ==
        read(usual / "version_0/metrics.csv"));
  for (const std::string& name : files_in(closed / "version_0")) {
    if (name != "checkpoints") {
      CHECK(read(closed / "version_0" / name).find("Epoch") ==
            std::string::npos);
    }
  }
}

TEST_CASE("--output writes through a link, a FIFO and a device") {
  const TempDir root;
  const TempDir out;
  const auto predict = [&](const fs::path& file) {
    return run(noisy_run(root, {"predict", "--output", file}));
  };
  REQUIRE(run(noisy_run(root, {"fit"})).status == 0);
  predict(out / "plain");
  const std::string expected = read(out / "plain");
  REQUIRE(expected.size() > sizeof(float) * 52 * 4);

  fs::create_symlink("target", out / "link");
  predict(out / "link");
  CHECK(fs::is_symlink(out / "link"));
  CHECK(read(out / "target") == expected);

  REQUIRE(::mkfifo((out / "fifo").c_str(), 0600) == 0);
  Process reader({"cat", out / "fifo"});
  predict(out / "fifo");
  CHECK(reader.wait().out == expected);
  CHECK(fs::is_fifo(out / "fifo"));

  CHECK(predict("/dev/stdout").out == expected);
  CHECK_THAT(predict("/dev/full").err,
             ContainsSubstring("/dev/full: cannot write: No space left"));
}
