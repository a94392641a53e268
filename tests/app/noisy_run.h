#pragma once

#include "support/training.h"

namespace testing {

/// The command that runs noisy_run.cpp with its files under `root`.
inline std::vector<std::string> noisy_run(
    const TempDir& root, const std::vector<std::string>& more) {
  std::vector<std::string> command = {
      build_dir() / "tests/noisy_run", "--config",
      source_dir() / "tests/support/noisy_model.json",
      "--trainer.default_root_dir=" + root.path().string()};
  command.insert(command.end(), more.begin(), more.end());
  return command;
}

/// A number from a program's `name  value` lines.
inline double printed(const Outcome& outcome, const std::string& name) {
  INFO(outcome.out + outcome.err);
  const size_t line = ("\n" + outcome.out).find("\n" + name + " ");
  REQUIRE(outcome.status == 0);
  REQUIRE(line != std::string::npos);
  return std::stod(outcome.out.substr(line + name.size()));
}

}  // namespace testing
