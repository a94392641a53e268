#include <map>
#include <set>

#include <levin/loader/plugin_catalog.h>

#include "support.h"

namespace testing {
namespace {

fs::path fixtures(const std::string& name) {
  return build_dir() / "tests/fixtures" / name;
}

fs::path shipped(const std::string& name) {
  return build_dir() / "lib/levin/plugins" / (name + ".so");
}

Outcome run_on(const std::string& name, std::string_view input,
               const Words& more = {}) {
  const TempDir folder;
  Words words = {"plugins", "run", name, "--input",
                 folder.write("input.json", input)};
  words.insert(words.end(), more.begin(), more.end());
  return tool(words);
}

/// The lines that `check` printed about each plugin.
std::map<std::string, std::string> verdicts(const std::string& output) {
  std::map<std::string, std::string> by_title;
  std::istringstream lines(output);
  std::string title;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(' ')) {
      by_title[title] += line + '\n';
    } else {
      title = line;
    }
  }
  return by_title;
}

TEST_CASE("list names each plugin, its kind and its file") {
  std::map<std::string, Options> listed;
  for (const auto& plugin :
       json(output_of(tool(
                {"plugins", "list", "--json", "--path", fixtures("marked")})))
           .items()) {
    listed.emplace(plugin.get<std::string>("name"), plugin);
  }
  CHECK(listed.at("adversarial").get<std::string>("kind") == "loss");
  CHECK(listed.at("second").get<std::string>("kind") == "callback");
  CHECK(listed.at("marked").get<std::string>("file") ==
        fixtures("marked") / "marked.so");
  CHECK_FALSE(listed.at("early_stopping").contains("file"));
}

TEST_CASE("list runs no plugin's code, and warns of a bad file") {
  const TempDir folder;
  const Outcome outcome =
      run({"env", "LEVIN_TEST_MARKER=" + (folder / "marker").string(),
           build_dir() / "bin/levin", "plugins", "list", "--path",
           fixtures("old_abi"), "--path", fixtures("marked")});
  CHECK_THAT(output_of(outcome), ContainsSubstring("marked/marked.so"));
  CHECK_THAT(outcome.err, ContainsSubstring("warning: skipped") &&
                              ContainsSubstring("old_abi.so"));
  CHECK_FALSE(fs::exists(folder / "marker"));
}

TEST_CASE("show lists the options with their defaults and help") {
  CHECK_THAT(output_of(tool({"plugins", "show", "entropy"})),
             ContainsSubstring("entropy: a regularizer from ") &&
                 ContainsSubstring("temperature (number, default 1)\n") &&
                 ContainsSubstring("minimize gives +H"));

  const Options shown =
      json(output_of(tool({"plugins", "show", "gradient_penalty", "--json"})));
  const auto options = shown["options"].items();
  CHECK(options.at(0).get<std::string>("name") == "mode");
  CHECK(options.at(0).get<std::string>("default") == "output");
  CHECK_FALSE(options.at(1).contains("default"));
}

TEST_CASE("the manual has every option of every shipped plugin") {
  std::string manual;
  for (const auto& page : fs::directory_iterator(source_dir() / "docs")) {
    manual += page.path().extension() == ".md" ? read(page.path()) : "";
  }
  const levin::Registry registry;
  for (const auto& [key, file] : registry.catalog()->list()) {
    const auto recipe = registry.catalog()->find(key.first, key.second);
    CAPTURE(recipe.name);
    CHECK_FALSE(recipe.help.empty());
    CHECK_FALSE(recipe.options.empty());
    for (const auto& option : recipe.options) {
      CAPTURE(option.name);
      CHECK(manual.find(c10::str('`', option.name, '`')) != std::string::npos);
    }
  }
}

TEST_CASE("run prints the value, the gradient and the metrics") {
  CHECK(output_of(run_on("l2", R"({"output": [[1, -2]]})",
                         {"--options", R"({"lambda": 3})"})) ==
        R"({"value": 15, "gradient": [[6, -12]], )"
        R"("metrics": {"l2_raw": 15, "l2_mean": 2.5}})"
        "\n");

  const Options constant = json(output_of(
      run_on("l1", R"({"output": [1, 2], "batch": {"h": [0.1, -0.2]}})",
             {"--options", R"({"field": "h"})"})));
  CHECK(constant.get<double>("value") == 0.1 + 0.2);  // so it is float64
  CHECK(gap(constant.get<Tensor>("gradient"), numbers("[0, 0]")) == 0);

  CHECK(json(output_of(run_on("accuracy", R"({"output": [[0, "-inf"], [1, 2]],
                                              "batch": {"y": [0, 0]}})")))
            .get<double>("value") == 0.5);
}

TEST_CASE("run takes labels that are written as whole numbers") {
  CHECK(json(output_of(run_on("accuracy", R"({"output": [[0, 1, 5], [3, 2, 1]],
                                              "batch": {"y": [2, 1]}})")))
            .get<double>("value") == 0.5);
}

TEST_CASE("a mistake goes to standard error, with a status other than 0") {
  const char* input = R"({"output": [1]})";
  CHECK_THAT(error_of(tool({"plugins", "show", "entrpy"})),
             ContainsSubstring(R"(Did you mean "entropy"?)"));
  CHECK_THAT(error_of(tool({"plugins", "list", "--path", "nowhere"})),
             ContainsSubstring(R"(there is no "nowhere")"));
  CHECK_THAT(error_of(tool(
                 {"plugins", "show", "marked", "--path", fixtures("old_abi")})),
             ContainsSubstring("old ABI"));
  CHECK_THAT(error_of(tool({"plugins", "run", "l1"}), 2),
             ContainsSubstring("--input"));
  CHECK_THAT(error_of(run_on("l1", R"({"output": [[1], [2, 3]]})")),
             ContainsSubstring("input.json: output[1]: expected 1 items"));
  CHECK_THAT(error_of(run_on("l1", input, {"--options", R"({"lamda": 1})"})),
             ContainsSubstring("--options") &&
                 ContainsSubstring(R"(Did you mean "lambda"?)"));
  CHECK_THAT(error_of(run_on("l1", input, {"--options", "{lambda: 1}"})),
             ContainsSubstring("--options"));
  CHECK_THAT(error_of(run_on("consistency", input)),
             ContainsSubstring("consistency.so): the batch has no field"));
  CHECK_THAT(error_of(run_on("ema", input)),
             ContainsSubstring("is a callback"));
}

TEST_CASE("run says which kinds it cannot run") {
  const char* input = R"({"output": [1]})";
  CHECK_THAT(error_of(run_on("lion", input)),
             ContainsSubstring(R"("lion" is an optimizer)") &&
                 ContainsSubstring("levin plugins check"));
  CHECK_THAT(error_of(run_on("csv", input)), ContainsSubstring("is a logger"));
}

TEST_CASE("every shipped plugin passes check, with no options given") {
  std::set<std::string> checked;
  for (const auto& file : fs::directory_iterator(shipped("l1").parent_path())) {
    for (const auto& [title, lines] :
         verdicts(output_of(tool({"plugins", "check", file.path()})))) {
      CAPTURE(title);
      CHECK_THAT(lines, ContainsSubstring("ok    its state survives"));
      checked.insert(title);
    }
  }
  CHECK(checked.size() == levin::Registry().catalog()->list().size());
  CHECK(checked.contains(R"(optimizer "lbfgs")"));
}

TEST_CASE("check finds the faults of optimizers, schedulers and loggers") {
  const Outcome outcome = tool({"plugins", "check", "faulty_training.so"},
                               fixtures("faulty_training"));
  CHECK(outcome.status == 1);

  const std::map<std::string, std::string> expected_lines = {
      {R"(optimizer "adam")", "FAIL  it is constructed"},
      {R"(optimizer "climbs")", "FAIL  it lowers a quadratic loss"},
      {R"(optimizer "fixed_rate")", "FAIL  it follows the learning rate"},
      {R"(optimizer "halves_gradients")", "FAIL  it leaves the gradients"},
      {R"(optimizer "counts_in_secret")", "FAIL  its state survives"},
      {R"(optimizer "uses_a_norm")", "FAIL  it is elementwise"},
      {R"(optimizer "ignores_skip")", "FAIL  a skipped step changes nothing"},
      {R"(scheduler "goes_negative")", "FAIL  its rates are finite"},
      {R"(scheduler "divides_by_zero")", "its rate at the count 0 is inf"},
      {R"(scheduler "forgets_best")", "FAIL  its state survives"},
      {R"(logger "fears_nan")", "FAIL  it takes a fit's values"},
      {R"(logger "forgets_rows")", "FAIL  it goes on from that fit's"},
      {R"(logger "needs_a_socket")", "with no network: logger"},
      {R"(logger "needs_an_address")", "skip  it takes a fit's values"},
      {R"(loss "follows_teacher")", "ok    its gradient matches"}};
  auto printed = verdicts(outcome.out);
  CHECK(printed.size() == expected_lines.size());
  for (const auto& [title, line] : expected_lines) {
    CAPTURE(title);
    CHECK_THAT(printed[title], ContainsSubstring(line));
  }
  CHECK_THAT(printed[R"(logger "needs_a_socket")"],
             ContainsSubstring("it got no socket"));
}

TEST_CASE("check finds each kind of fault") {
  const Outcome outcome =
      tool({"plugins", "check", "faulty.so"}, fixtures("faulty"));
  CHECK(outcome.status == 1);

  const std::map<std::string, std::string> faults = {
      {R"(regularizer "unbuildable")", "it is constructed"},
      {R"(regularizer "wrong_table")", "it is constructed"},
      {R"(regularizer "throws")", "its value is a finite scalar: out of ideas"},
      {R"(regularizer "not_scalar")",
       "its value is a finite scalar: it is float64[6, 5]"},
      {R"(regularizer "not_finite")", "its value is a finite scalar"},
      {R"(regularizer "detached")",
       "its gradient matches finite differences: for element 0 of the output"},
      {R"(regularizer "detached_weights")",
       "its gradient matches finite differences: for element 0 of layer"},
      {R"(regularizer "scribbles")",
       R"(it leaves its inputs untouched: it changed the field "x")"},
      {R"(regularizer "unseeded")", "it repeats itself"},
      {R"(regularizer "forgetful")", "its state survives"},
      {R"(metric "never_resets")", "compute() changes nothing, and reset()"},
      {R"(callback "miscounts")", "its state survives"}};
  auto printed = verdicts(outcome.out);
  CHECK(printed.size() == faults.size());
  for (const auto& [title, fault] : faults) {
    CAPTURE(title);
    CHECK_THAT(printed[title], ContainsSubstring("FAIL  " + fault));
  }
}

TEST_CASE("check takes an input of the user's, and refuses a bad file") {
  const TempDir folder;
  Words check = {"plugins", "check", shipped("mean_squared_error"), "--options",
                 R"({"target_field": "z"})"};
  CHECK_THAT(tool(check).err, ContainsSubstring("pass --input or --options"));
  check.insert(check.end(),
               {"--input",
                folder.write("in.json",
                             R"({"output": [1, 2], "batch": {"z": [0, 5]}})")});
  output_of(tool(check));

  CHECK_THAT(error_of(tool({"plugins", "check", folder / "in.json"})),
             ContainsSubstring("is not an ELF file"));
  CHECK_THAT(error_of(tool({"plugins", "check", folder / "none.so"})),
             ContainsSubstring("none.so: cannot read"));
}

}  // namespace
}  // namespace testing
