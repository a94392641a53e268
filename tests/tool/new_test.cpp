// A third party's way: install Levin, then build a plugin somewhere else.
#include "support.h"

namespace testing {
namespace {

/// Runs examples/custom_regularizer, which was built before any of these.
Outcome fit_example(const Words& more, const TempDir& folder = TempDir()) {
  const fs::path built = build_dir() / "examples/custom_regularizer";
  Words words = {"env",
                 "LEVIN_PLUGIN_PATH=" + built.string(),
                 built / "custom_regularizer",
                 "fit",
                 "test",
                 "--config",
                 source_dir() / "examples/custom_regularizer/config.json",
                 "--trainer.max_epochs=3",
                 "--trainer.default_root_dir=" + folder.path().string()};
  words.insert(words.end(), more.begin(), more.end());
  return run(words);
}

/// A name's last value in the `name  value` lines of an example's output.
double printed(const Outcome& outcome, std::string_view name) {
  std::istringstream words(output_of(outcome));
  double value = NAN;
  for (std::string word; words >> word;) {
    if (word == name) {
      words >> value;
    }
  }
  return value;
}

TEST_CASE("a new plugin of each kind builds against an installation and runs") {
  const TempDir folder;
  const fs::path prefix = folder / "levin here";
  output_of(run({CMAKE, "--install", build_dir(), "--prefix", prefix}));
  const std::string levin = prefix / "bin/levin";
  CHECK_THAT(output_of(run({levin, "plugins", "show", "l1"})),
             ContainsSubstring("levin here/lib/levin/plugins/l1.so"));

  for (const std::string kind : {"regularizer", "loss", "metric", "callback",
                                 "optimizer", "scheduler", "logger"}) {
    const std::string name = "own_" + kind;
    const fs::path project = folder / name;
    output_of(run({levin, "new", kind, name}, folder.path()));
    output_of(
        run({"env", "-u", "CMAKE_PREFIX_PATH", CMAKE, "-S", ".", "-B", "build",
             "-G", GENERATOR, std::string("-DCMAKE_CXX_COMPILER=") + COMPILER,
             "-DCMAKE_PREFIX_PATH=" + prefix.string()},
            project));
    output_of(run({CMAKE, "--build", "build"}, project));
    CHECK_THAT(
        output_of(
            run({levin, "plugins", "check", "build/" + name + ".so"}, project)),
        ContainsSubstring(c10::str(kind, " \"", name, "\"\n  ok")));
  }

  // The config in the new folder's README works as it is written.
  const auto config_of = [&](const std::string& name) {
    const std::string readme = read(folder / name / "README.md");
    const size_t start = readme.find('{');
    return folder.write(name + ".json",
                        readme.substr(start, readme.rfind('}') + 1 - start));
  };
  const Outcome plain = fit_example({"--regularizers=[]"});
  const Outcome penalised =
      fit_example({"--config", config_of("own_regularizer")});
  CHECK(printed(penalised, "train_own_regularizer") > 0);
  CHECK(printed(penalised, "top_probability") <
        printed(plain, "top_probability") - 0.1);
  CHECK(printed(fit_example({"--config", config_of("own_metric")}),
                "test_own_metric") > 0);
  CHECK(json(read(config_of("own_loss"))).contains("losses"));

  // The callback stops the fit after the first of the three epochs.
  const Words stopping = {"--config", config_of("own_callback"),
                          "--callbacks[0].options.goal=100"};
  CHECK(printed(fit_example(stopping), "test_loss") ==
        printed(fit_example({"--trainer.max_epochs=1"}), "test_loss"));

  // A fit with the new optimizer, scheduler and logger stops and resumes.
  const Words whole = {
      "--config",
      config_of("own_optimizer"),
      "--config",
      config_of("own_scheduler"),
      "--config",
      config_of("own_logger"),
      c10::str("--plugin_paths=[", folder / "own_optimizer/build", ",",
               folder / "own_scheduler/build", ",", folder / "own_logger/build",
               "]"),
      "--trainer.enable_checkpointing=true",
      "--trainer.resume=auto"};
  Words part = whole;
  part.emplace_back("--trainer.max_steps=17");

  const TempDir root;
  const double at_stop = printed(fit_example(part, root), "test_loss");
  const double at_end = printed(fit_example(whole, root), "test_loss");
  CHECK(at_end < at_stop);
  CHECK(at_end == printed(fit_example(whole), "test_loss"));
  CHECK_THAT(read(root / "version_0/own_logger.txt"),
             ContainsSubstring("\"train_loss"));
}

TEST_CASE("the example's own regularizer makes it less sure") {
  const Outcome with = fit_example({});
  CHECK(printed(with, "test_accuracy") > 0.9);
  CHECK(printed(with, "top_probability") <
        printed(fit_example({"--regularizers=[]"}), "top_probability"));
}

TEST_CASE("new refuses a bad name, and overwrites nothing") {
  const TempDir folder;
  for (const char* name : {"../up", "two-words", "1st", "", "all"}) {
    CAPTURE(name);
    CHECK_THAT(error_of(tool({"new", "metric", name}, folder.path())),
               ContainsSubstring("name"));
  }
  error_of(tool({"new", "sampler", "mine"}, folder.path()), 2);
  CHECK_THAT(error_of(tool({"new", "scheduler", "cosine"}, folder.path())),
             ContainsSubstring("is built in"));
  CHECK(fs::is_empty(folder.path()));

  fs::create_directory(folder / "mine");
  folder.write("mine/mine.cpp", "my work");
  CHECK_THAT(error_of(tool({"new", "metric", "mine"}, folder.path())),
             ContainsSubstring("exists already"));
  CHECK(read(folder / "mine/mine.cpp") == "my work");
}

}  // namespace
}  // namespace testing
