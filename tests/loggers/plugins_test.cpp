// Loggers by name, in "trainer.logger".
#include "loggers/messages.h"
#include "support/training.h"

using namespace testing;

namespace {

Options with_loggers(const TempDir& root, std::string_view loggers) {
  return descending_in(root, R"({"plugin_paths": [""]})")
      .with("plugin_paths[0]",
            (build_dir() / "tests/fixtures/journal").string())
      .with("trainer.logger", loggers);
}

void fit_with_a_text(const Options& config) {
  struct Greeter : Scalar {
    void on_train_end(Run& /*run*/) override {
      run().log_text("sample", "To be, or not");
    }
  } model;
  Trainer(config).fit(model, ones(3));
}

}  // namespace

TEST_CASE("a logger plugin is named alone, in a list or in an object") {
  const TempDir root;
  fit_with_a_text(with_loggers(
      root, GENERATE("journal", R"(["journal", "journal"])",
                     R"({"name": "journal"})", R"([{"name": "journal"}])")));

  // The losses are 0, -1 and -2.
  CHECK(read(root / "version_0/journal.txt") ==
        "2 \"train_loss\" -1\n2 \"epoch\" 0\n2 \"sample\" \"To be, or not\"\n");
  CHECK(!fs::exists(root / "version_0/metrics.csv"));

  // What the run wrote down is a config that gives the same loggers.
  fit_with_a_text(Options::load(root / "version_0/config.json"));
  CHECK(read(root / "version_1/journal.txt") ==
        read(root / "version_0/journal.txt"));
}

TEST_CASE("one logger runs twice under two labels, beside a built-in one") {
  const TempDir root;
  fit_with_a_text(with_loggers(root, R"(["csv", {"name": "journal"},
      {"name": "journal", "as": "copy", "options": {"filename": "copy.txt"}}])"));

  const fs::path folder = root / "version_0";
  CHECK(read(folder / "copy.txt") == read(folder / "journal.txt"));
  CHECK(logged(folder, "train_loss") == std::vector<double>{-1});
  CHECK(Options::load(folder / "config.json")["trainer"]["logger"]
            .items()[1]["options"]
            .get<std::string>("filename") == "journal.txt");
}

TEST_CASE("a mistake in trainer.logger is named with its place") {
  const auto [loggers, place, problem] =
      GENERATE(table<const char*, const char*, const char*>({
          {R"(["csv", "jornal"])", "logger[1]", R"("journal")"},
          {R"([3])", "logger[0]", "expected a string"},
          {R"({"name": "journal", "weight": 1})", "logger", "weight"},
          {R"({"name": "journal", "options": {"file": 1}})", "options", "file"},
          {R"([{"name": "csv"}, {"name": "csv"}])", "logger[1]", "is taken"},
          {R"("ema")", "logger", "callback"},
      }));
  const TempDir root;
  CHECK_THROWS_WITH(fit_with_a_text(with_loggers(root, loggers)),
                    ContainsSubstring(place) && ContainsSubstring(problem));
}

TEST_CASE("a plugin's warning reaches the host's handler") {
  const TempDir root;
  const Messages messages;
  fit_with_a_text(with_loggers(
      root, R"({"name": "journal", "options": {"filename": "no/where"}})"));
  CHECK(messages.warnings ==
        std::vector<std::string>{"no/where: cannot be written"});
}
