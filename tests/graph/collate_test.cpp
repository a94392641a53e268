#include "graphs.h"

using namespace testing;

TEST_CASE("a batch is laid out as PyTorch Geometric's") {
  const auto peer = expected("graph_layers");
  const auto x = peer["data"].get<Tensor>("x");
  const auto with = [&](const char* name) -> Graph {
    return {.nodes = {{"x", x}},
            .edges = {{"edge_index",
                       peer["data"].get<Tensor>(name).to(torch::kLong)}}};
  };
  const auto batch = levin::collate(
      {with("plain"), Graph{.nodes = {{"x", x}}}, with("bipartite")});

  for (const char* field : {"edge_index", "batch", "ptr"}) {
    CHECK(gap(batch[field], peer["collated"].get<Tensor>(field)) == 0);
  }
  CHECK(batch.size() == 3);
  CHECK(batch["nodes_mask"].all().item<bool>());
}

TEST_CASE("pad graphs share the spare nodes and edges") {
  const auto batch =
      levin::collate(rings({{3, 2}, {2, 3}}), {.num_nodes = 10,
                                               .num_edges = 8,
                                               .num_graphs = 4,
                                               .node_pad_value = 7,
                                               .edge_pad_value = 8,
                                               .graph_pad_value = 9});
  CHECK(ids(batch["batch"]) == Ids{0, 0, 0, 1, 1, 2, 2, 2, 3, 3});
  CHECK(ids(batch["ptr"]) == Ids{0, 3, 5, 8, 10});
  CHECK(ids(batch["edge_index"][0]) == Ids{0, 1, 3, 4, 3, 5, 5, 8});
  CHECK(ids(batch["edge_index"][1]) == Ids{1, 2, 4, 3, 4, 5, 5, 8});
  CHECK(ids(batch["x"]) == Ids{0, 1, 2, 100, 101, 7, 7, 7, 7, 7});
  CHECK(ids(batch["edge_attr"]) == Ids{0, 1, 100, 101, 100, 8, 8, 8});
  CHECK(ids(batch["y"]) == Ids{0, 1, 9, 9});
  CHECK(ids(batch["nodes_mask"]) == Ids{1, 1, 1, 1, 1, 0, 0, 0, 0, 0});
  CHECK(ids(batch["edges_mask"]) == Ids{1, 1, 1, 1, 1, 0, 0, 0});
  CHECK(ids(batch["graphs_mask"]) == Ids{1, 1, 0, 0});
  CHECK(batch.size() == 2);

  const auto padding = levin::padding_of(batch);
  CHECK(padding.nodes == near(0.5));
  CHECK(padding.edges == near(3.0 / 8));
  CHECK(padding.graphs == near(0.5));
}

TEST_CASE("the edges of a pad graph without nodes stay on a pad node") {
  const auto batch = levin::collate(
      rings({{3, 2}}), {.num_nodes = 4, .num_edges = 8, .num_graphs = 4});
  CHECK(ids(batch["edge_index"].slice(1, 2)) == Ids(12, 3));
}

TEST_CASE("an exact fit still has every pad graph") {
  const auto batch = levin::collate(
      rings({{3, 2}}), {.num_nodes = 3, .num_edges = 2, .num_graphs = 3});
  CHECK(ids(batch["ptr"]) == Ids{0, 3, 3, 3});
  CHECK(batch["y"].size(0) == 3);
  CHECK(ids(batch["nodes_mask"]) == Ids{1, 1, 1});
}

TEST_CASE("levels are declared, so one-node graphs are no puzzle") {
  Graph graph = ring(1, 1, 5);
  graph.nodes.set("train_mask", torch::ones({1}, torch::kBool));
  const auto batch = levin::collate(
      {graph, graph}, {.num_nodes = 5, .num_graphs = 3, .node_pad_value = 1});
  CHECK(ids(batch["y"]) == Ids{5, 5, 0});
  CHECK(ids(batch["train_mask"]) == Ids{1, 1, 0, 0, 0});
}

TEST_CASE("the sizes have the values that poptorch_geometric's tests assert") {
  CHECK(FixedSizeOptions{.num_nodes = 100}.total_num_edges() == 9900);

  const auto sizes =
      FixedSizeOptions::from_dataset(rings({{12, 5}, {4, 122}}), 10);
  CHECK(sizes.total_num_nodes() == 109);
  CHECK(sizes.total_num_edges() == 1099);
  CHECK(sizes.num_graphs == 10);

  Graph graph = ring(2, 1);
  graph.graph.set("scalar_key", torch::scalar_tensor(2, torch::kLong));
  graph.texts["name"] = "gdb_57518";
  const auto batch = levin::collate(
      {graph},
      {.num_nodes = 3,
       .pad_graph_defaults = {{"name", "pad_graph"}, {"scalar_key", 3}}});
  CHECK(levin::texts_of(batch["name"]) ==
        std::vector<std::string>{"gdb_57518", "pad_graph"});
  CHECK(ids(batch["scalar_key"]) == Ids{2, 3});
}

TEST_CASE("sizes from a loader are its largest batch's, plus one") {
  const GraphLoader loader(rings({{3, 2}, {4, 5}, {2, 9}}), {.batch_size = 2});
  const auto sizes = FixedSizeOptions::from_loader(loader);
  CHECK(sizes.total_num_nodes() == 8);
  CHECK(sizes.total_num_edges() == 10);
  CHECK(sizes.num_graphs == 3);
  CHECK(FixedSizeOptions::from_loader(loader, 1).total_num_edges() == 8);
}

TEST_CASE("heterogeneous graphs are shifted and padded type by type") {
  const auto graph = levin::random_heterodata();
  const GraphDataset dataset = {graph, graph};
  const auto sizes = FixedSizeOptions::from_dataset(dataset, 3);
  CHECK(sizes.num_nodes.each.at("paper") == 11);
  CHECK(sizes.total_num_edges() == 31 + 21 + 17);

  const auto batch = levin::collate(dataset, sizes);
  const auto edges = graph.edges.at({"author", "to", "paper"})["edge_index"];
  CHECK(batch["author/to/paper/edge_index"].equal(torch::cat(
      {edges, edges + integers("[[6], [5]]"), integers("[[12], [10]]")}, 1)));
  CHECK(ids(batch["term/batch"]) == Ids{0, 0, 0, 0, 1, 1, 1, 1, 2});
  CHECK(levin::node_dict(batch, "x").size() == 3);
  CHECK(levin::edge_dict(batch, "edges_mask").size() == 3);
  CHECK(dataset.hetero_graph(1).nodes.at("term")["x"].equal(
      graph.nodes.at("term")["x"]));

  const auto common =
      levin::collate({graph}, {.num_nodes = 8, .num_edges = 20});
  CHECK(common["term/x"].size(0) == 8);
  CHECK(common["paper/to/term/edges_mask"].sum().item<int>() == 8);
  CHECK_THROWS_WITH(
      levin::collate({graph}, {.num_nodes = {{"author", 9}, {"paper", 9}}}),
      ContainsSubstring("count for the type \"term\""));
}

TEST_CASE("a data set gives back its graphs, and subsets of them") {
  const auto subset =
      rings({{3, 2}, {4, 5}, {2, 0}}).subset(integers("[2, 1]"));
  CHECK(ids(subset["y"]) == Ids{2, 1});
  CHECK(subset.graph(1).edges["edge_index"].equal(
      ring(4, 5).edges["edge_index"]));
  CHECK(subset.graph(0).nodes["x"].equal(ring(2, 0, 2).nodes["x"]));
  CHECK_THROWS_WITH(subset.graph(2), "there is no graph 2 in a data set of 2");
}

TEST_CASE("a bad graph is named, with what is wrong") {
  const auto message = [](const std::function<void(Graph&)>& spoil) {
    Graph graph = ring(3, 2);
    spoil(graph);
    try {
      levin::collate({ring(2, 2), graph});
    } catch (const levin::Error& error) {
      return std::string(error.what());
    }
    return std::string();
  };
  CHECK(message([](Graph& graph) {
          graph.edges.set("edge_index", integers("[[0, 1], [1, 3]]"));
        }) ==
        "graph 1: edge 1 of \"edge_index\" ends at node 3, but there are 3 "
        "nodes");
  CHECK_THAT(message([](Graph& graph) {
               graph.edges.set("edge_attr", torch::ones({3, 1}));
             }),
             ContainsSubstring("expected a row for each of the 2 edges"));
  CHECK_THAT(
      message([](Graph& graph) { graph.nodes.set("x", torch::ones({3, 2})); }),
      ContainsSubstring("rows of float32[2], expected float32[1]"));
  CHECK_THAT(
      message([](Graph& graph) { graph.nodes.set("pos", torch::ones({3})); }),
      ContainsSubstring("as in earlier graphs"));
}

TEST_CASE("graphs that do not fit are an error") {
  const auto two = rings({{3, 2}, {2, 3}});
  CHECK_THROWS_WITH(
      levin::collate(two, {.num_nodes = 4, .num_edges = 4, .num_graphs = 3}),
      ContainsSubstring("5 nodes, but num_nodes is 4"));
  CHECK_THROWS_WITH(
      levin::collate(two, {.num_nodes = 6, .num_edges = 4, .num_graphs = 3}),
      ContainsSubstring("5 edges, but num_edges is 4"));
  CHECK_THROWS_WITH(levin::collate(two, {.num_nodes = 6}),
                    ContainsSubstring("2 graphs, but num_graphs is 2"));
  CHECK_THROWS_WITH(levin::collate(two, {.num_nodes = 6, .num_graphs = 1}),
                    ContainsSubstring("num_graphs: expected at least 2"));
}
