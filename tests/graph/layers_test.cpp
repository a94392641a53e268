#include "layers.h"

#include <levin/runtime/tuning.h>

#include "graphs.h"

using namespace testing;

namespace {

class EdgeConv : public levin::MessagePassing {
 public:
  EdgeConv(int64_t in_channels, int64_t out_channels)
      : lin_(register_module(
            "lin", torch::nn::Linear(2 * in_channels, out_channels))) {}

 private:
  torch::Tensor propagate(const levin::NodeFeatures& x,
                          const levin::Edges& edges) override {
    const auto x_i = edges.at_targets(x.target);
    const auto x_j = edges.at_sources(x.source);
    return edges.aggregate(lin_(torch::cat({x_i, x_j - x_i}, 1)), "max");
  }

  torch::nn::Linear lin_;
};

}  // namespace

TEST_CASE("a user's layer works alone and in a HeteroConv") {
  const auto conv = std::make_shared<EdgeConv>(1, 1);
  set_weights(*conv, json(R"({"lin.weight": [[10, 1]], "lin.bias": [0]})"));
  const auto x = numbers("[[1], [2], [4]]").to(torch::kFloat);
  const auto edges = integers("[[1, 2, 0], [0, 0, 1]]");
  CHECK(ids(conv->forward(x, edges)) == Ids{13, 19, 0});

  const levin::EdgeType type{"a", "to", "b"};
  levin::HeteroConv hetero(
      {{type, conv}, {{"b", "to", "a"}, levin::SAGEConv(1, 1)}});
  const auto out =
      hetero->forward({{"a", x}, {"b", x.slice(0, 1)}}, {{type, edges}});
  CHECK(ids(out.at("b")) == Ids{22, 37});
  CHECK(!out.contains("a"));
}

TEST_CASE("maxima of zero share the whole gradient") {
  const auto x = numbers("[[0], [0], [-1]]").requires_grad_();
  levin::global_max_pool(x, {}).sum().backward();
  CHECK(gap(x.grad(), numbers("[[0.5], [0.5], [0]]")) == 0);
}

TEST_CASE("GCNConv's improved needs no edge weights, and cached keeps edges") {
  const auto x = torch::eye(2);
  const auto edges = integers("[[0, 1], [1, 0]]");
  levin::GCNConv conv(2, 2, {.improved = true, .cached = true, .bias = false});
  set_weights(*conv, json(R"({"lin.weight": [[3, 0], [0, 3]]})"));
  CHECK(gap(conv(x, edges), numbers("[[2, 1], [1, 2]]")) < 1e-6);
  CHECK(gap(conv(x, edges.slice(1, 0, 0)), numbers("[[2, 1], [1, 2]]")) < 1e-6);
}

TEST_CASE("GCNConv has a finite gradient at a node of degree zero") {
  const auto weights = torch::tensor({0.F, 1.F}).requires_grad_();
  levin::GCNConv conv(2, 2, {.add_self_loops = false});
  conv(torch::eye(2), integers("[[0, 1], [1, 0]]"), weights).sum().backward();
  CHECK(weights.grad().isfinite().all().item<bool>());
}

TEST_CASE("attention drops weights in training alone") {
  const auto batch = levin::collate({levin::random_graph()});
  const Conv conv =
      GENERATE(Conv(levin::GATConv(16, 4, {.dropout = 0.5}).ptr()),
               Conv(levin::GATv2Conv(16, 4, {.dropout = 0.5}).ptr()),
               Conv(levin::TransformerConv(16, 4, {.dropout = 0.5}).ptr()));
  const auto apply = [&] {
    return conv->forward(batch["x"], batch["edge_index"]);
  };
  CHECK(!apply().equal(apply()));
  conv->eval();
  CHECK(apply().equal(apply()));
}

TEST_CASE("the tuned sum over edges has second derivatives") {
  torch::manual_seed(0);
  const levin::Edges edges(torch::randint(5, {2, 20}), 5, 5);
  const auto x = torch::randn({5, 11}, torch::kDouble).requires_grad_();
  const auto curvature = [&](bool tuned) {
    levin::detail::Tuning tuning({.enabled = tuned});
    const levin::detail::Tuning::Scope scope(tuning);
    const auto sums = edges.aggregate_sources(x, "sum");
    CHECK((sums.grad_fn()->name().find("Fused") != std::string::npos) == tuned);
    const auto slope =
        torch::autograd::grad({sums.sin().sum()}, {x}, {}, true, true)[0];
    return torch::autograd::grad({slope.square().sum()}, {x})[0];
  };
  CHECK(gap(curvature(true), curvature(false)) < 1e-10);
}

TEST_CASE("a sum in bfloat16 does not stall") {
  const auto ones = torch::ones({1024, 1}, torch::kBFloat16);
  CHECK(levin::global_add_pool(ones, {}).item<float>() == 1024);
  CHECK(levin::global_mean_pool(ones, {}).item<float>() == 1);
}

TEST_CASE("a mask reaches a batch norm inside a Sequential") {
  torch::nn::Sequential net(levin::MaskedBatchNorm1d(1, {.eps = 0}));
  const auto x = torch::tensor({{1.F}, {3.F}, {50.F}});
  {
    const levin::BatchNormMask real(integers("[1, 1, 0]") > 0);
    CHECK(gap(net->forward(x), numbers("[[-1], [1], [0]]")) < 1e-6);
  }
  CHECK(net->forward(x)[2].item<float>() > 1);
  CHECK(net->named_buffers()["0.num_batches_tracked"].item<int>() == 2);
}

TEST_CASE("batch norm of one real row is an error, unless it is allowed") {
  const auto x = torch::tensor({{2.F}, {3.F}});
  const auto mask = numbers(GENERATE("[1, 0]", "[0, 1]")) > 0;
  CHECK_THROWS_WITH(levin::BatchNorm(1)(x, mask),
                    ContainsSubstring("1 real row"));

  levin::BatchNorm norm(1, {.allow_single_element = true});
  CHECK(gap(norm(x, mask), x * mask.unsqueeze(1)) < 1e-4);
  CHECK(norm(x, mask & ~mask).eq(0).all().item<bool>());
  CHECK(norm->named_buffers()["module.running_var"].item<float>() == 1);
}

TEST_CASE("bad input to a layer is reported with the layer's name") {
  const auto layer = GENERATE(from_range(layer_cases()));
  CAPTURE(layer.name);
  const Conv conv = layer.make(3, 3);
  const auto x = torch::ones({4, 3});
  const auto edges = integers("[[0, 1], [1, 2]]");
  const auto attr = layer.attr_from(torch::ones({2, 3}));

  CHECK_THROWS_WITH(conv->forward(x, edges + 2, attr),
                    ContainsSubstring("Conv: edge 1") &&
                        ContainsSubstring("at node 4, but there are 4 nodes"));
  CHECK_THROWS_WITH(conv->forward(x, edges.flatten(), attr),
                    ContainsSubstring("expected int64[2, edges]"));
  CHECK_THROWS_WITH(conv->forward(x, edges, torch::ones({5})),
                    ContainsSubstring("a row for each of the 2 edges"));
  CHECK_THROWS_AS(conv->forward(x, edges, torch::ones({2, 7})), levin::Error);
  if (layer.name != "gin" && layer.name != "gin_trained") {
    CHECK_THROWS_AS(conv->forward(torch::ones({4, 5}), edges, attr),
                    levin::Error);
  }
}

TEST_CASE("bad options of a layer are reported") {
  using namespace levin;
  CHECK_THROWS_WITH(SAGEConv(-1, 2),
                    ContainsSubstring("Widths are not inferred"));
  CHECK_THROWS_WITH(SAGEConv(2, 2, {.aggr = "meen"}),
                    ContainsSubstring("Did you mean \"mean\"?"));
  CHECK_THROWS_WITH(GraphConv(2, 2, {.aggr = {"min", "max"}}),
                    ContainsSubstring("expected one aggregation"));
  CHECK_THROWS_WITH(GATConv(2, 2, {.heads = 0}),
                    ContainsSubstring("heads is 0"));
  CHECK_THROWS_WITH(GCNConv(2, 2, {.add_self_loops = true, .normalize = false}),
                    ContainsSubstring("needs normalize"));
  CHECK_THROWS_WITH(HeteroConv({{{"a", "to", "b"}, GATConv(2, 2)}}),
                    ContainsSubstring("\"a/to/b\": a loop cannot join"));

  const auto x = torch::ones({2, 2});
  CHECK_THROWS_WITH(GCNConv(2, 2)({x, x}, integers("[[0], [1]]")),
                    ContainsSubstring("no bipartite input"));
  CHECK_THROWS_WITH(global_add_pool(x, integers("[0, 2]"), 2),
                    ContainsSubstring("row 1 has the index 2"));
}
