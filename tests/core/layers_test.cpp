#include <map>
#include <regex>
#include <set>

#include "support/testing.h"

using namespace testing;

namespace {

/// A file may include its own folder's headers, and those of lower layers.
const std::map<std::string, int> kLayers = {
    {"core", 0},    {"support", 1}, {"data", 3},    {"runtime", 2},
    {"io", 4},      {"graph", 5},   {"compile", 4}, {"distributed", 5},
    {"optim", 6},   {"plugin", 7},  {"loader", 8},  {"objective", 9},
    {"config", 10}, {"train", 11},  {"parity", 12}, {"callbacks", 12},
    {"models", 5},  {"app", 13}};

fs::path framework_dir() {
  return source_dir() / "framework/levin";
}

/// Each of the framework's files, with the headers of Levin's that it includes.
std::map<fs::path, std::vector<fs::path>> includes_by_file() {
  const std::regex include("#include <levin/([^>]+)>");
  std::map<fs::path, std::vector<fs::path>> includes;
  for (const auto& entry : fs::recursive_directory_iterator(framework_dir())) {
    const auto file = entry.path().lexically_relative(framework_dir());
    if (entry.is_regular_file() && file.has_parent_path()) {
      const std::string text = read(entry.path());
      const std::vector<std::string> headers(
          std::sregex_token_iterator(text.begin(), text.end(), include, 1), {});
      includes[file].assign(headers.begin(), headers.end());
    }
  }
  return includes;
}

}  // namespace

TEST_CASE("the framework's includes point one way") {
  int seen = 0;
  for (const auto& [file, headers] : includes_by_file()) {
    const std::string folder = *file.begin();
    for (const auto& header : headers) {
      CAPTURE(file, header);
      if (!header.has_parent_path()) {
        CHECK(header == "operators.h");  // the others include every layer
        continue;
      }
      const std::string used = *header.begin();

      // Only core's sources, never its headers, use support.
      const bool is_core_source =
          folder == "core" && file.extension() == ".cpp";
      CHECK((used == folder || kLayers.at(used) < kLayers.at(folder) ||
             (is_core_source && used == "support")));
      ++seen;
    }
  }
  CHECK(seen > 100);
}

TEST_CASE("no part of a run knows the Runner") {
  std::set<std::string> users;
  for (const auto& [file, headers] : includes_by_file()) {
    if (std::ranges::count(headers, "train/runner.h") > 0) {
      users.insert(file);
    }
  }
  CHECK(users == std::set<std::string>{"app/stepper.cpp", "app/trainer.cpp",
                                       "train/run_view.cpp", "train/runner.cpp",
                                       "train/runner_fit.cpp"});
}
