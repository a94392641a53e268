#pragma once

#include <regex>

#include "support/testing.h"

namespace testing {

using Words = std::vector<std::string>;

/// Runs the levin command of this build.
inline Outcome tool(Words words, const fs::path& folder = {}) {
  words.insert(words.begin(), build_dir() / "bin/levin");
  return run(words, folder);
}

/// The output of a command that must succeed.
inline std::string output_of(const Outcome& outcome) {
  INFO(outcome.out << outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome.out;
}

/// The message of a command that must fail, and print no result.
inline std::string error_of(const Outcome& outcome, int status = 1) {
  INFO(outcome.err);
  CHECK(outcome.status == status);
  CHECK(outcome.out.empty());
  return outcome.err;
}

inline Words matches(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1),
          std::sregex_token_iterator()};
}

}  // namespace testing
