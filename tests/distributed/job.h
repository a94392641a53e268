// Runs the worker as real processes, and reads what each rank saw.
#pragma once

#include <list>
#include <map>

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <levin/io/safetensors.h>

#include "support/testing.h"

namespace testing {

using levin::StateDict;
using Words = std::vector<std::string>;

/// Configs by name. One start of the worker runs them all, in this order.
using Configs = std::map<std::string, Options>;

/// A float64 config for one of the worker's scenarios, with `more` on top. It
/// is for the CPU, since a machine seldom has a GPU for each rank.
inline Options scenario(const std::string& name, std::string_view more = "{}") {
  return on_cpu(
             quiet(R"({"trainer": {"precision": "64-true", "timeout": 120}})"))
      .with("model.scenario", name)
      .merged(json(more));
}

/// `what` is throw, stop, kill, term, nap (for a second) or stall.
inline Options with_mishap(const Options& config, int rank, int step,
                           const std::string& what) {
  return config.with("model.mishaps",
                     c10::str(R"([{"rank": )", rank, R"(, "step": )", step,
                              R"(, "what": ")", what, "\"}]"));
}

inline std::string free_port() {
  const int probe = ::socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in own{};
  own.sin_family = AF_INET;
  own.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* address = reinterpret_cast<sockaddr*>(&own);
  socklen_t length = sizeof own;
  REQUIRE(::bind(probe, address, length) == 0);
  ::getsockname(probe, address, &length);
  ::close(probe);
  return std::to_string(ntohs(own.sin_port));
}

class Job {
 public:
  /// The worker, with `variables` and no others but those of a sanitizer and
  /// the devices.
  Words command(const Configs& configs, const Words& variables = {}) const {
    Words words = {"env", "-i", "OMP_WAIT_POLICY=passive"};
    for (const char* name :
         {"ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS", "OMP_TOOL_LIBRARIES",
          "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "LD_PRELOAD",
          "SIMULATED_DEVICES"}) {
      if (const char* value = std::getenv(name)) {
        words.push_back(c10::str(name, "=", value));
      }
    }
    if (limits_threads) {
      words.emplace_back("OMP_NUM_THREADS=1");
    }
    words.insert(words.end(), variables.begin(), variables.end());
    words.push_back(build_dir() / "tests/distributed_worker");
    for (const auto& [name, config] : configs) {
      if (!fs::exists(folder / name)) {
        folder.write(name, config.to_json());
      }
      words.push_back(folder / name);
    }
    return words;
  }

  /// Runs the configs with "devices", and expects success.
  Outcome run_on(int devices, Configs configs) const {
    for (auto& entry : configs) {
      entry.second =
          entry.second.with("trainer.devices", std::to_string(devices));
    }
    Outcome outcome = run(command(configs), folder.path());
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
    return outcome;
  }

  /// Starts one rank, as a launcher would.
  Process& start(int rank, int size, const Configs& configs) {
    return start_with(
        {"RANK=" + std::to_string(rank), "WORLD_SIZE=" + std::to_string(size),
         "MASTER_ADDR=127.0.0.1", "MASTER_PORT=" + port},
        configs);
  }

  Process& start_with(const Words& variables, const Configs& configs) {
    return processes_.emplace_back(command(configs, variables), folder.path());
  }

  /// Waits for all that were started.
  std::vector<Outcome> wait() {
    std::vector<Outcome> outcomes;
    for (; !processes_.empty(); processes_.pop_front()) {
      outcomes.push_back(processes_.front().wait());
    }
    return outcomes;
  }

  void expect_success() {
    for (const Outcome& outcome : wait()) {
      INFO(outcome.err);
      REQUIRE(outcome.status == 0);
    }
  }

  std::vector<Outcome> launch(int size, const Configs& configs) {
    for (int rank = 0; rank < size; ++rank) {
      start(rank, size, configs);
    }
    return wait();
  }

  /// Waits until a mishap has put a rank to sleep, and gives its process id.
  pid_t sleeper(int rank) const {
    const auto file = folder / ("asleep." + std::to_string(rank));
    wait_until([&] { return fs::exists(file) && read(file).ends_with('\n'); });
    return std::stoi(read(file));
  }

  StateDict seen(const std::string& name, int rank) const {
    return levin::detail::read_safetensors(folder /
                                           (name + "." + std::to_string(rank)))
        .tensors;
  }

  TempDir folder;
  std::string port = free_port();
  bool limits_threads = true;

 private:
  std::list<Process> processes_;
};

/// Checks that two ranks or runs ended with the same weights and results.
inline void check_same_end(const StateDict& a, const StateDict& b,
                           double tolerance) {
  REQUIRE_FALSE(a.under("weights/").empty());
  for (const char* part : {"weights/", "results/"}) {
    const StateDict ours = a.under(part);
    const StateDict theirs = b.under(part);
    REQUIRE(ours.names() == theirs.names());
    for (const auto& name : ours.names()) {
      CAPTURE(name);
      CHECK(gap(ours.tensor(name), theirs.tensor(name)) <= tolerance);
    }
  }
}

/// Checks that in each way all of a job's ranks ended with the same bits, and
/// within rounding of a single process.
inline void check_ends_as_alone(const Job& job, int size, const Job& alone,
                                const Configs& configs) {
  for (const auto& entry : configs) {
    const std::string& way = entry.first;
    CAPTURE(size, way);
    check_same_end(alone.seen(way, 0), job.seen(way, 0), 1e-10);
    for (int rank = 1; rank < size; ++rank) {
      check_same_end(job.seen(way, 0), job.seen(way, rank), 0);
    }
  }
}

}  // namespace testing
