// A quick, seeded cousin of the fuzzer.
#include <random>

#include "parsers.h"
#include "support/testing.h"

using namespace testing;

namespace {

std::vector<fs::path> sound_files(const std::string& parser) {
  if (parser == "plugin") {
    return {build_dir() / "lib/levin/plugins/l1.so"};
  }
  return {fs::directory_iterator(source_dir() / "tests/fuzz/seeds" / parser),
          {}};
}

std::string damaged(std::string bytes, std::mt19937& random) {
  // Headers and tables lie at a file's two ends.
  const size_t offset = random() % std::min<size_t>(bytes.size(), 600);
  const size_t place = random() % 2 == 0 ? offset : bytes.size() - 1 - offset;
  switch (random() % 5) {
    case 0:
      return bytes.substr(0, place);
    case 1:
      return bytes.replace(place, 1, 1, static_cast<char>(random()));
    case 2:
      return bytes.replace(place, 4, 4, '\xff');
    case 3:
      return bytes.insert(place, "99999999999999999999");
    default:
      return bytes.erase(place, 1 + (random() % 8));
  }
}

}  // namespace

TEST_CASE("a damaged file is read or refused, and does no other harm") {
  for (const auto& [name, parser] : fuzzing::parsers()) {
    for (const auto& path : sound_files(name)) {
      CAPTURE(path);
      const TempDir folder;
      const std::string sound = read(path);
      REQUIRE(fuzzing::accepts(parser, folder.path(), sound));

      std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
      int refusals = 0;
      for (int trial = 0; trial < 300; ++trial) {
        CAPTURE(trial);
        refusals +=
            !fuzzing::accepts(parser, folder.path(), damaged(sound, random));
      }
      CHECK(refusals > 30);
    }
  }
}
