#include "graphs.h"

using namespace testing;

namespace {

Outcome run_example(const std::string& name, std::vector<std::string> words) {
  const TempDir folder;
  words.insert(words.begin(),
               {build_dir() / "examples" / name / name, "fit", "test",
                "--config", source_dir() / "examples" / name / "config.json",
                "--trainer.threads=1", "--trainer.default_root_dir=runs"});
  return run(words, folder.path());
}

double last_test_accuracy(const Outcome& outcome) {
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  std::istringstream line(
      outcome.out.substr(outcome.out.rfind('\n', outcome.out.size() - 2) + 1));
  std::string name;
  double value = 0;
  line >> name >> value;
  REQUIRE(name == "test_accuracy");
  return value;
}

/// Rings and paths of 5 to 9 nodes, in turn. They have no features.
void write_rings_and_paths(const TempDir& folder) {
  std::ostringstream edges;
  std::ostringstream indicator;
  std::ostringstream labels;
  for (int graph = 1, first = 1; graph <= 100; ++graph) {
    const int nodes = 5 + (graph % 5);
    for (int i = 0; i < nodes; ++i) {
      indicator << graph << '\n';
      if (const int next = (i + 1) % nodes; next > 0 || graph % 2 == 0) {
        edges << first + i << ", " << first + next << '\n'
              << first + next << ", " << first + i << '\n';
      }
    }
    labels << graph % 2 << '\n';
    first += nodes;
  }
  folder.write("SHAPES_A.txt", edges.str());
  folder.write("SHAPES_graph_indicator.txt", indicator.str());
  folder.write("SHAPES_graph_labels.txt", labels.str());
}

}  // namespace

TEST_CASE("the graph example learns the digits") {
  CHECK(last_test_accuracy(run_example("graph", {})) > 0.9);
}

TEST_CASE("the graph example learns a TU data set") {
  const TempDir folder;
  write_rings_and_paths(folder);
  const auto path = "--data.path=" + folder.path().string();
  CHECK(last_test_accuracy(run_example("graph", {path})) >= 0.9);

  fs::remove(folder / "SHAPES_graph_labels.txt");
  const auto refused = run_example("graph", {path});
  CHECK(refused.status == 1);
  CHECK_THAT(refused.err, ContainsSubstring("NAME_graph_labels.txt"));
}

TEST_CASE("the hetero_graph example learns the authors' fields") {
  CHECK(last_test_accuracy(run_example("hetero_graph", {})) > 0.8);
}
