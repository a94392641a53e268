#include "graph/layers.h"

using namespace testing;

namespace {

const levin::ParityBackend kFloat64{.dtype = torch::kDouble};

/// Its gradient is wrong in float64 alone.
struct Fickle : torch::nn::Module {
  Tensor forward(const Tensor& x, const Tensor& /*edge_index*/) {
    const auto out = lin(x);
    return x.scalar_type() == torch::kDouble ? (2 * out) - out.detach() : out;
  }

  torch::nn::Linear lin = register_module("lin", torch::nn::Linear(16, 4));
};

/// HeteroConvs over GCN, SAGE and GAT, one after another.
struct HeteroStack : torch::nn::Module {
  HeteroStack(int depth, const std::string& aggr) {
    using namespace levin;
    for (int i = 0; i < depth; ++i) {
      const int64_t author = i == 0 ? 16 : 64;
      const int64_t paper = i == 0 ? 12 : 64;
      const int64_t term = i == 0 ? 3 : 64;
      layers.emplace_back(register_module(
          std::to_string(i),
          HeteroConv(
              {{{"author", "to", "author"}, GCNConv(author, 64)},
               {{"author", "to", "paper"}, SAGEConv({author, paper}, 64)},
               {{"term", "to", "paper"}, GraphConv({term, paper}, 64)},
               {{"paper", "to", "term"},
                GATConv({paper, term}, 64,
                        {.add_self_loops = false, .edge_dim = 3})}},
              aggr)));
    }
  }

  levin::NodeDict forward(levin::NodeDict x, const levin::EdgeDict& edges,
                          const levin::EdgeDict& attr) {
    for (auto& layer : layers) {
      x = layer(x, edges, attr);
    }
    return x;
  }

  std::vector<levin::HeteroConv> layers;
};

levin::HeteroGraph papers_with_terms() {
  auto graph = levin::random_heterodata();
  Batch& uses = graph.edges.at({"paper", "to", "term"});
  graph.edges[{"term", "to", "paper"}].set("edge_index",
                                           uses["edge_index"].flip(0));
  uses.set("edge_attr", torch::randn({8, 3}));
  return graph;
}

}  // namespace

TEST_CASE("fixed-size batches give the losses of regular ones") {
  const int64_t how = GENERATE(at::Reduction::Mean, at::Reduction::Sum);
  torch::manual_seed(0);
  CHECK_NOTHROW(levin::loss_harness(
      [&](const Tensor& x, const Tensor& y) {
        return torch::l1_loss(x, y, how);
      },
      [&](const Tensor& x, const Tensor& y, const Tensor& mask) {
        return levin::masked_l1_loss(x, y, mask, how);
      }));
  CHECK_NOTHROW(levin::loss_harness(
      [&](const Tensor& x, const Tensor& y) {
        return torch::mse_loss(x, y, how);
      },
      [&](const Tensor& x, const Tensor& y, const Tensor& mask) {
        return levin::masked_mse_loss(x, y, mask, how);
      }));
}

TEST_CASE("the loss harness fails for a mean that is not rescaled") {
  const auto mse = [](const Tensor& output, const Tensor& target) {
    return torch::mse_loss(output, target);
  };
  const auto zeroed = [](const Tensor& output, const Tensor& target,
                         const Tensor& mask) {
    return torch::mse_loss(output * mask.unsqueeze(1),
                           target * mask.unsqueeze(1));
  };
  CHECK_THROWS_WITH(levin::loss_harness(mse, zeroed),
                    ContainsSubstring("step 0: the loss differs"));

  const auto rescaled = [&](const Tensor& output, const Tensor& target,
                            const Tensor& mask) {
    return zeroed(output, target, mask) * mask.numel() / mask.sum();
  };
  CHECK_NOTHROW(levin::loss_harness(mse, rescaled));
}

TEST_CASE("every layer passes its harness, when tuned and against float64") {
  const auto layer = GENERATE(from_range(layer_cases()));
  const auto reference = GENERATE(levin::ParityBackend(), kFloat64);
  const bool training = GENERATE(true, false);
  CAPTURE(layer.name, reference.dtype.has_value(), training);
  torch::manual_seed(0);

  const auto batch = levin::collate({levin::random_graph({.edge_dim = 16})});
  CHECK_NOTHROW(levin::conv_harness(
      [&] { return layer.make(16, 32); }, batch,
      {.training = training, .reference = reference},
      [&](levin::MessagePassing& conv, const Batch& data) {
        const auto& x = data["x"];
        return conv.forward(
            layer.is_pair() ? levin::NodeFeatures(x, torch::cat({x, x}, 1))
                            : levin::NodeFeatures(x),
            data["edge_index"], layer.attr_from(data["edge_attr"]));
      }));
}

TEST_CASE("the conv harness takes a post_proc, tuples and edge features") {
  torch::manual_seed(0);
  const auto batch = levin::collate({levin::random_graph({.edge_dim = 4})});
  const auto make = [] { return levin::GATConv(16, 32, {.edge_dim = 4}); };
  levin::conv_harness(make, batch, {.reference = {.dtype = torch::kDouble}});

  std::vector<torch::nn::Linear> heads;
  const auto make_head = [&] { return heads.emplace_back(32, 2); };
  levin::conv_harness(make, batch, {.post_proc = make_head},
                      [](levin::GATConvImpl& conv, const Batch& data) {
                        return conv.forward_with_attention(data["x"],
                                                           data["edge_index"]);
                      });
  REQUIRE(heads.size() == 2);
  CHECK(heads[1]->weight.grad().abs().sum().item<float>() > 0);
}

TEST_CASE("the conv harness fails for a wrong gradient, and for a NaN") {
  const auto make = [] { return std::make_shared<Fickle>(); };
  Batch batch = levin::collate({levin::random_graph()});
  CHECK_NOTHROW(levin::conv_harness(
      make, batch, {.training = false, .reference = kFloat64}));
  CHECK_THROWS_WITH(
      levin::conv_harness(make, batch, {.reference = kFloat64}),
      ContainsSubstring(
          "step 0: the gradient of \"conv.lin.weight\" differs at [0, 0]"));

  batch["x"][7][0] = NAN;
  CHECK_THROWS_WITH(levin::conv_harness(make, batch),
                    ContainsSubstring("output is nan at [7, 0]"));
}

TEST_CASE("HeteroConv passes its harness with every aggr, and in stacks") {
  const auto [depth, aggr] = GENERATE(table<int, std::string>({{1, "sum"},
                                                               {1, "mean"},
                                                               {1, "min"},
                                                               {1, "max"},
                                                               {1, "cat"},
                                                               {1, "none"},
                                                               {2, "sum"}}));
  const auto reference = GENERATE(levin::ParityBackend(), kFloat64);
  CAPTURE(depth, aggr, reference.dtype.has_value());
  torch::manual_seed(0);
  const auto batch = levin::collate({papers_with_terms()});
  const auto make = [&] { return std::make_shared<HeteroStack>(depth, aggr); };

  CHECK_NOTHROW(levin::hetero_conv_harness(make, batch, "paper",
                                           {.reference = reference}));
  CHECK_THROWS_WITH(levin::hetero_conv_harness(make, batch, "papers"),
                    ContainsSubstring("Did you mean \"paper\"?"));
}

// In float32, Adam turns the noise in GAT's att_dst into steps at this depth.
TEST_CASE("five HeteroConvs pass their harness in float64") {
  torch::manual_seed(0);
  CHECK_NOTHROW(levin::hetero_conv_harness(
      [] { return std::make_shared<HeteroStack>(5, "sum"); },
      levin::collate({papers_with_terms()}), "paper",
      {.reference = kFloat64,
       .candidate = {.dtype = torch::kDouble, .tuned = true}}));
}

TEST_CASE("padding changes nothing through a HeteroConv") {
  const int seed = GENERATE(range(0, 6));
  torch::manual_seed(seed);
  const levin::GraphDataset graphs = {papers_with_terms(), papers_with_terms()};
  const auto regular = levin::collate(graphs);
  const auto padded = levin::collate(graphs, {.num_nodes = 13 + seed,
                                              .num_edges = 30 + (3 * seed),
                                              .num_graphs = 3 + (seed % 3),
                                              .node_pad_value = 2});
  HeteroStack model(2, "mean");
  const auto apply = [&](const Batch& batch) {
    return model.forward(levin::node_dict(batch, "x"),
                         levin::edge_dict(batch, "edge_index"),
                         levin::edge_dict(batch, "edge_attr"));
  };
  const auto found = apply(padded);
  for (const auto& [type, wanted] : apply(regular)) {
    CHECK(gap(found.at(type).index({padded[type + "/nodes_mask"]}), wanted) <
          1e-5);
  }
}

TEST_CASE("the random graphs have their stated shapes") {
  const auto graph = levin::random_graph();
  const auto edges = graph.edges["edge_index"];
  const auto adjacency = torch::zeros({32, 32}).index_put(
      {edges[0], edges[1]}, torch::ones({}), true);
  CHECK(adjacency.equal(adjacency.t()));
  CHECK(adjacency.max().item<float>() == 1);
  CHECK(adjacency.trace().item<float>() == 32);
  CHECK(gap(graph.nodes["x"].sum(1), torch::ones({32})) < 1e-6);
  CHECK(levin::random_graph().edges["edge_index"].equal(edges));

  const auto hetero = levin::collate({levin::random_heterodata()});
  CHECK(hetero["author/x"].sizes().equals({6, 16}));
  CHECK(hetero["paper/x"].sizes().equals({5, 12}));
  CHECK(hetero["term/x"].sizes().equals({4, 3}));
  CHECK(hetero["author/to/author/edge_index"].size(1) == 15);
}
