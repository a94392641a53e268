#include "graphs.h"

using namespace testing;
using levin::OverSizeStrategy;

namespace {

constexpr auto kPadToMax = levin::FixedSizeStrategy::kPadToMax;
constexpr auto kStreamPack = levin::FixedSizeStrategy::kStreamPack;

GraphDataset many_rings() {
  std::vector<std::array<int64_t, 2>> sizes;
  sizes.reserve(23);
  for (int64_t i = 0; i < 23; ++i) {
    sizes.push_back({1 + (i * 5 % 7), i * 3 % 8});
  }
  return rings(sizes);
}

std::unique_ptr<levin::Loader> shuffled_loader(const std::string& kind) {
  if (kind == "regular") {
    return std::make_unique<GraphLoader>(
        many_rings(),
        levin::GraphLoaderOptions{.batch_size = 4, .shuffle = true});
  }
  levin::FixedSizeLoaderOptions options{.batch_size = 5, .shuffle = true};
  if (kind == "packed") {
    options.fixed_size_options = {
        .num_nodes = 14, .num_edges = 15, .num_graphs = 5};
    options.fixed_size_strategy = kStreamPack;
  }
  return std::make_unique<FixedSizeLoader>(many_rings(), options);
}

/// Its loss is w times the mean over the real graphs of "y".
void learn_from_y(Scalar& model) {
  model.step = [&model](const Batch& batch) {
    const auto y = batch["y"].masked_select(batch["graphs_mask"]);
    return Step{.loss = (model.w * y).mean(),
                .output = batch["y"],
                .mask = batch["graphs_mask"]};
  };
}

}  // namespace

TEST_CASE("stream packing fills each batch with the next graphs that fit") {
  const FixedSizeLoader loader(
      rings({{3, 2}, {4, 5}, {2, 3}, {5, 4}}),
      {.fixed_size_options =
           FixedSizeOptions{.num_nodes = 10, .num_edges = 12, .num_graphs = 4},
       .fixed_size_strategy = kStreamPack});
  CHECK(graphs_in(loader) == std::vector<Ids>{{0, 1, 2}, {3}});
  CHECK(loader.size() == 2);

  const auto report = loader.report();
  CHECK(report.graphs == 4);
  CHECK(report.padding.nodes == near(6.0 / 20));
  CHECK(report.padding.edges == near(10.0 / 24));
  CHECK(report.padding.graphs == near(4.0 / 8));
}

TEST_CASE("a pass has each graph once, and shards and resumes") {
  const std::string kind = GENERATE("regular", "padded", "packed");
  CAPTURE(kind);
  const auto loader = shuffled_loader(kind);
  const auto whole = graphs_in(*loader, {.seed = 3, .epoch = 1});

  Ids all;
  for (const auto& batch : whole) {
    all.insert(all.end(), batch.begin(), batch.end());
  }
  std::ranges::sort(all);
  CHECK(all == ids(torch::arange(23)));
  CHECK(whole != graphs_in(*loader, {.seed = 3, .epoch = 2}));
  CHECK(graphs_in(*loader, {.seed = 3, .epoch = 1, .first_batch = 2}) ==
        std::vector(whole.begin() + 2, whole.end()));

  std::vector<Ids> joined(whole.size());
  std::set<Ids> shapes;
  for (int rank = 0; rank < 5; ++rank) {
    const levin::Pass pass{
        .seed = 3, .epoch = 1, .rank = rank, .world_size = 5};
    const auto slices = graphs_in(*loader, pass);
    REQUIRE(slices.size() == whole.size());
    for (size_t i = 0; i < slices.size(); ++i) {
      joined[i].insert(joined[i].end(), slices[i].begin(), slices[i].end());
    }
    for (const auto& batch : batches_of(*loader, pass)) {
      shapes.insert({batch["x"].size(0), batch["edge_index"].size(1),
                     batch["y"].size(0)});
    }
  }
  CHECK(joined == whole);
  CHECK((shapes.size() == 1) == (kind != "regular"));
}

TEST_CASE("each rank pads only to about its share of a fixed size") {
  // Graph 0 has 40 nodes, the next seven have 30, and the other 56 have 2.
  std::vector<levin::Graph> graphs;
  for (int64_t i = 0; i < 64; ++i) {
    const int64_t nodes = i == 0 ? 40 : (i < 8 ? 30 : 2);
    graphs.push_back(
        {.nodes = {{"x", torch::ones({nodes, 1})}},
         .edges = {{"edge_index", torch::zeros({2, 3}, torch::kLong)}}});
  }
  const levin::FixedSizeLoader loader(
      graphs, {.fixed_size_options = levin::FixedSizeOptions{
                   .num_nodes = 320, .num_edges = 96, .num_graphs = 33}});
  const auto lengths = [&](int rank, const char* field) {
    Ids found;
    for (const Batch& batch :
         batches_of(loader, {.rank = rank, .world_size = 4})) {
      found.push_back(batch[field].size(0));
    }
    return found;
  };

  // A quarter, an eighth more, the largest graph and a pad node. The first
  // slice has 250 nodes, and so takes the whole size.
  constexpr int64_t kShare = 80 + 10 + 40 + 1;
  CHECK(lengths(0, "x") == Ids{320, kShare});
  CHECK(lengths(3, "x") == Ids{kShare, kShare});
  CHECK(lengths(3, "edges_mask") == Ids{8L * 3, 8L * 3});
  CHECK(lengths(3, "graphs_mask") == Ids{33, 33});
}

TEST_CASE("a run on graphs goes on from the middle of an epoch") {
  const auto loader = shuffled_loader(GENERATE("regular", "padded", "packed"));
  const auto fit = [&](const fs::path& root, int steps) {
    Scalar model;
    learn_from_y(model);
    levin::Trainer(
        writing_to(root, R"({"trainer": {"max_epochs": 9, "resume": "auto"}})")
            .with("trainer.max_steps", std::to_string(steps)))
        .fit(model, *loader);
    return model.value();
  };
  const TempDir root;
  const double early = fit(root / "broken", 3);
  const double whole = fit(root / "whole", 20);
  CHECK(fit(root / "broken", 20) == whole);
  CHECK(early != whole);
}

TEST_CASE("predict gives a row for each real graph, in order") {
  Scalar model;
  learn_from_y(model);
  CHECK(ids(levin::Trainer(quiet()).predict(
            model, *shuffled_loader("packed"))) == ids(torch::arange(23)));
}

TEST_CASE("an epoch's mean counts graphs, and not nodes") {
  Scalar model;
  model.step = [](const Batch& batch) {
    return Step{.loss = 1 + (2.0 * batch["y"][0])};
  };
  const auto graphs = rings({{2, 1}, {8, 1}});
  levin::Trainer trainer(quiet());
  CHECK(trainer.validate(model, GraphLoader(graphs)).at("val_loss") == near(2));
  CHECK(trainer.validate(model, FixedSizeLoader(graphs)).at("val_loss") ==
        near(2));
}

TEST_CASE("a graph that is too large is an error, or is skipped and counted") {
  const auto strategy = GENERATE(kPadToMax, kStreamPack);
  const auto graphs = rings({{2, 2}, {9, 2}, {2, 2}, {2, 30}, {2, 2}});
  levin::FixedSizeLoaderOptions options{
      .fixed_size_options =
          FixedSizeOptions{.num_nodes = 8, .num_edges = 9, .num_graphs = 3},
      .fixed_size_strategy = strategy};
  CHECK_THROWS_WITH(
      FixedSizeLoader(graphs, options),
      ContainsSubstring("graph 1 has 9 nodes, but num_nodes is 8"));

  options.over_size_strategy = OverSizeStrategy::kSkip;
  const FixedSizeLoader loader(graphs, options);
  const CapturedErrors errors;
  CHECK(graphs_in(loader) == std::vector<Ids>{{0, 2}, {4}});
  CHECK_THAT(errors.text(), ContainsSubstring("skips 2 of 5 graphs"));
  CHECK(loader.report().skipped_graphs == 2);
}

TEST_CASE("trimming nodes keeps induced subgraphs, and a pad node") {
  const CapturedErrors warning;
  const FixedSizeLoader loader(
      rings({{29, 29}, {29, 29}, {29, 29}, {29, 29}}),
      {.fixed_size_options =
           FixedSizeOptions{.num_nodes = 80, .num_edges = 120, .num_graphs = 5},
       .over_size_strategy = OverSizeStrategy::kTrimNodes});
  const auto batch = batches_of(loader).at(0);
  CHECK(batch["x"].size(0) == 80);
  CHECK(batch["nodes_mask"].sum().item<int>() == 79);
  CHECK(loader.report().trimmed_nodes == (4 * 29) - 79);

  // A ring's edge stays exactly if both of its ends do.
  const auto names = ids(batch["x"].slice(0, 0, 79));
  Ids sources;
  Ids targets;
  for (const int64_t name : names) {
    const int64_t next = (name / 100 * 100) + (((name % 100) + 1) % 29);
    if (std::ranges::count(names, next) > 0) {
      sources.push_back(name);
      targets.push_back(next);
    }
  }
  const auto ends = batch["x"].flatten().take(batch["edge_index"]);
  CHECK(ids(ends[0].masked_select(batch["edges_mask"])) == sources);
  CHECK(ids(ends[1].masked_select(batch["edges_mask"])) == targets);
  CHECK(ids(batch["edge_attr"].flatten().masked_select(batch["edges_mask"])) ==
        sources);

  CHECK(batches_of(loader).at(0)["x"].equal(batch["x"]));
  CHECK(!batches_of(loader, {.epoch = 1}).at(0)["x"].equal(batch["x"]));
}

TEST_CASE("trimming leaves each graph a node and an edge") {
  const CapturedErrors warning;
  const auto trimmed = [](int64_t nodes, int64_t edges, OverSizeStrategy how) {
    return batches_of(FixedSizeLoader(rings({{29, 29}, {29, 29}, {29, 29}}),
                                      {.fixed_size_options =
                                           FixedSizeOptions{.num_nodes = nodes,
                                                            .num_edges = edges,
                                                            .num_graphs = 4},
                                       .over_size_strategy = how}))
        .at(0);
  };
  using enum OverSizeStrategy;
  CHECK(ids(trimmed(4, 9, kTrimNodes)["batch"]) == Ids{0, 1, 2, 3});
  CHECK(ids(trimmed(99, 3, kTrimEdges)["edge_attr"] / 100) == Ids{0, 1, 2});
  CHECK(trimmed(80, 5, kTrimNodesAndEdges)["edges_mask"].sum().item<int>() ==
        5);
  CHECK_THROWS_WITH(trimmed(3, 9, kTrimNodes),
                    ContainsSubstring("each must keep one"));
  CHECK_THROWS_WITH(trimmed(80, 5, kTrimNodes),
                    ContainsSubstring("but num_edges is 5"));
}

TEST_CASE("heterogeneous graphs are packed, skipped and trimmed type by type") {
  const CapturedErrors warning;
  const GraphDataset graphs = {levin::random_heterodata(1),
                               levin::random_heterodata(2),
                               levin::random_heterodata(3)};
  const auto packed = [&](int64_t terms, OverSizeStrategy how) {
    return FixedSizeLoader(
        graphs,
        {.fixed_size_options =
             FixedSizeOptions{
                 .num_nodes = {{"author", 99}, {"paper", 99}, {"term", terms}},
                 .num_edges = 99,
                 .num_graphs = 4},
         .fixed_size_strategy = kStreamPack,
         .over_size_strategy = how});
  };
  using enum OverSizeStrategy;
  CHECK(packed(13, kError).size() == 1);
  CHECK(packed(12, kError).size() == 2);
  CHECK(packed(4, kSkip).report().skipped_graphs == 3);
  CHECK_THROWS_WITH(packed(4, kError), ContainsSubstring("4 \"term\" nodes"));

  const auto loader = packed(3, kTrimNodes);
  CHECK(loader.report().trimmed_nodes == 6);
  for (const auto& batch : batches_of(loader)) {
    CHECK(batch["term/nodes_mask"]
              .take(batch["paper/to/term/edge_index"][1])
              .equal(batch["paper/to/term/edges_mask"]));
  }
}

TEST_CASE("a loader follows and excludes attributes, and drops a short batch") {
  const auto graphs = rings({{3, 2}, {2, 3}, {2, 2}});
  const FixedSizeLoader loader(graphs, {.batch_size = 3,
                                        .drop_last = true,
                                        .follow_batch = {"edge_attr"},
                                        .exclude_keys = {"x"}});
  const auto batches = batches_of(loader);
  REQUIRE(batches.size() == 1);
  CHECK(ids(batches[0]["edge_attr_batch"]) == Ids{0, 0, 1, 1, 1, 2, 2});
  CHECK(!batches[0].contains("x"));
  CHECK_THROWS_WITH(GraphLoader(graphs, {.exclude_keys = {"edge_atr"}}),
                    ContainsSubstring("Did you mean \"edge_attr\"?"));
}
