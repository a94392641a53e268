// What the tests of the mlflow logger share.
#pragma once

#include <chrono>
#include <cstdlib>
#include <numeric>

#include "loggers/messages.h"
#include "loggers/mock_mlflow.h"
#include "support/training.h"

namespace testing {

/// A mock server, a folder and an environment that leads nowhere else.
struct MlflowSetup {
  MlflowSetup() {
    for (const char* name :
         {"MLFLOW_TRACKING_URI", "MLFLOW_TRACKING_TOKEN",
          "MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD",
          "MLFLOW_EXPERIMENT_NAME"}) {
      ::unsetenv(name);
    }
    set_variable("no_proxy", "*");
    set_variable("MLFLOW_TRACKING_URI", server.uri());
  }

  static void set_variable(const char* name, const std::string& value) {
    ::setenv(name, value.c_str(), /*overwrite=*/1);
  }

  /// A busy machine must not make a test miss the shutdown_timeout.
  Options config(std::string_view options = "{}") const {
    return descending_in(root, R"({"trainer": {"log_every_n_steps": 1,
        "logger": {"name": "mlflow", "options": {"shutdown_timeout": 100}}}})")
        .merged(json(R"({"trainer": {"logger": {"options": )" +
                     std::string(options) + "}}}"));
  }

  static void fit(const Options& config, int64_t batches = 3) {
    Scalar model;
    Trainer(config).fit(model, ones(batches));
  }

  /// Runs logged_run.cpp, whose epoch has four batches.
  Outcome run_program(const Options& config,
                      std::vector<std::string> words) const {
    words.insert(words.begin(), build_dir() / "tests/logged_run");
    words.push_back("--config=" +
                    root.write("config.json", config.to_json()).string());
    return run(words);
  }

  MockRun only_run() const {
    const auto runs = server.runs();
    REQUIRE(runs.size() == 1);
    return runs.front();
  }

  TempDir root;
  MockMlflow server;
  Messages messages;
};

inline std::vector<int64_t> steps_until(int64_t end) {
  std::vector<int64_t> steps(end);
  std::iota(steps.begin(), steps.end(), 0);
  return steps;
}

inline void take_step(levin::Stepper& stepper) {
  stepper.step({{"x", numbers("[1]")}});
}

inline double seconds_for(const std::function<void()>& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

}  // namespace testing
