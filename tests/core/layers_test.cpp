#include <map>
#include <regex>

#include "support/testing.h"

using namespace testing;

TEST_CASE("the framework's includes point one way") {
  const std::map<std::string, int> layers = {
      {"core", 0},        {"data", 1},      {"optim", 1},  {"runtime", 1},
      {"distributed", 2}, {"plugin", 3},    {"loader", 4}, {"graph", 4},
      {"train", 5},       {"callbacks", 6}, {"parity", 6}, {"app", 7}};
  const std::regex include("#include <levin/(\\w+)/");

  int seen = 0;
  for (const auto& [folder, layer] : layers) {
    for (const auto& file : fs::recursive_directory_iterator(
             source_dir() / "framework/levin" / folder)) {
      const std::string text = file.is_regular_file() ? read(file.path()) : "";
      for (std::sregex_iterator match(text.begin(), text.end(), include), end;
           match != end; ++match) {
        const std::string used = (*match)[1];
        CAPTURE(file.path(), used);
        CHECK((used == folder || layers.at(used) < layer));
        ++seen;
      }
    }
  }
  CHECK(seen > 100);
}
