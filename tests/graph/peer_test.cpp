// The layers against the real PyTorch Geometric, from the same weights.
#include <levin/runtime/tuning.h>
#include <levin/support/modules.h>

#include "graphs.h"
#include "layers.h"

using namespace testing;

namespace {

using Leaves = std::map<std::string, Tensor>;

const Options& pyg() {
  static const Options values = expected("graph_layers");
  return values;
}

Tensor given(const std::string& name) {
  return pyg()["data"].get<Tensor>(name).to(device());
}

Tensor given_edges(const std::string& graph) {
  if (graph == "no_edges") {
    return torch::zeros({2, 0}, torch::kLong).to(device());
  }
  return given(graph == "plain" ? graph : "bipartite").to(torch::kLong);
}

double gap_to(const Tensor& found, const Options& flat) {
  return gap(found.flatten(), flat.as<Tensor>());
}

/// Also checks that the names are the same.
void take_weights(torch::nn::Module& module, const Options& weights) {
  levin::detail::move_module(module, device(), torch::kDouble);
  const auto own = levin::detail::weights_of(module);
  REQUIRE(own.size() == weights.keys().size());
  for (const auto& item : own) {
    item->detach().copy_(weights.get<Tensor>(item.key()).view_as(*item));
  }
}

void check_with_gradients(const torch::nn::Module& module, const Tensor& output,
                          Leaves leaves, const Options& wanted) {
  CHECK(gap_to(output, wanted["output"]) < 1e-8);
  (output.flatten() * torch::arange(output.numel(), output.options()).cos())
      .sum()
      .backward();
  for (const auto& item : module.named_parameters()) {
    leaves[item.key()] = item.value();
  }
  for (const auto& name : wanted["gradients"].keys()) {
    CAPTURE(name);
    REQUIRE(leaves.at(name).grad().defined());
    CHECK(gap_to(leaves.at(name).grad(), wanted["gradients"][name]) < 1e-8);
  }
}

void check_layer(const LayerCase& layer, const std::string& graph) {
  const Options wanted = pyg()[layer.name + "/" + graph];
  const Conv conv = layer.make(3, 2);
  take_weights(*conv, wanted["weights"]);
  const auto edges = given_edges(graph);

  Leaves leaves = {{"x", given("x").requires_grad_()}};
  levin::NodeFeatures x = leaves["x"];
  if (graph == "sources") {
    x = {leaves["x"], 4};
  } else if (graph == "bipartite" || graph == "pair") {
    leaves["x_target"] = given("x_target")
                             .narrow(1, 0, graph == "pair" ? 2 : 3)
                             .requires_grad_();
    x = {leaves["x"], leaves["x_target"]};
  }
  Tensor attr;
  if (!layer.carried.empty()) {
    attr = given(layer.carried).narrow(0, 0, edges.size(1)).requires_grad_();
    leaves["edge_attr"] = attr;
  }
  check_with_gradients(*conv, conv->forward(x, edges, attr), leaves, wanted);

  if (wanted.contains("attention")) {
    const auto [output, pairs, weights] =
        dynamic_cast<levin::AttentionConv&>(*conv).forward_with_attention(
            x, edges, attr);
    CHECK(gap_to(pairs, wanted["edge_index"]) == 0);
    CHECK(gap_to(weights, wanted["attention"]) < 1e-8);
  }
}

}  // namespace

TEST_CASE("each layer has PyTorch Geometric's outputs and gradients") {
  const auto layer = GENERATE(from_range(layer_cases()));
  const bool is_tuned = GENERATE(false, true);
  levin::detail::Tuning tuning({.enabled = is_tuned && device().is_cpu()});
  const levin::detail::Tuning::Scope scope(tuning);

  int graphs = 0;
  for (const auto& key : pyg().keys()) {
    if (key.starts_with(layer.name + "/")) {
      CAPTURE(key, tuning.options.enabled);
      check_layer(layer, key.substr(layer.name.size() + 1));
      ++graphs;
    }
  }
  CHECK(graphs > 0);
}

TEST_CASE("HeteroConv loads PyTorch Geometric's file, and agrees with it") {
  const std::string aggr = GENERATE("sum", "mean", "min", "max", "cat", "none");
  CAPTURE(aggr);
  const levin::EdgeType cites{"paper", "cites", "paper"};
  const levin::EdgeType is_by{"paper", "is.by", "author"};
  const levin::EdgeType writes{"author", "writes", "paper"};
  levin::HeteroConv conv(
      {{cites, levin::GCNConv(3, 2)},
       {is_by,
        levin::GATConv({3, 3}, 2, {.add_self_loops = false, .edge_dim = 2})},
       {writes, levin::SAGEConv(3, 2)}},
      aggr);
  conv->to(device(), torch::kDouble);
  levin::load_weights(
      *conv, source_dir() / "tests/reference/expected/hetero_conv.safetensors");

  const Leaves x = {{"paper", given("x").requires_grad_()},
                    {"author", given("x_target").requires_grad_()}};
  const auto out = conv->forward(x,
                                 {{cites, given_edges("plain")},
                                  {is_by, given_edges("bipartite")},
                                  {writes, given_edges("bipartite").flip(0)}},
                                 {{is_by, given("edge_attr")}});
  const Options wanted = pyg()["hetero/" + aggr];
  CHECK(out.at("paper").sizes().vec() == wanted.get<Ids>("shape"));
  check_with_gradients(
      *conv,
      torch::cat({out.at("author").flatten(), out.at("paper").flatten()}), x,
      wanted);
}

TEST_CASE("pooling agrees with PyTorch Geometric, for empty graphs too") {
  const auto [name, pool] =
      GENERATE(table<std::string, decltype(&levin::global_add_pool)>(
          {{"add", levin::global_add_pool},
           {"mean", levin::global_mean_pool},
           {"max", levin::global_max_pool}}));
  const auto x = given("x").requires_grad_();
  const auto batch = integers("[0, 0, 0, 2, 2]").to(device());
  const auto pooled = pool(x, batch, 4);
  check_with_gradients({}, pooled, {{"x", x}}, pyg()["pool/" + name]);

  CHECK(pool(x, batch, {}).equal(pooled.slice(0, 0, 3)));
  CHECK(pool(x.slice(0, 0, 3), {}, {}).equal(pooled.slice(0, 0, 1)));
}

TEST_CASE("batch norm with padding agrees with PyTorch Geometric's without") {
  const std::string name = GENERATE("default", "cumulative");
  const std::string padding = GENERATE("none", "last", "first");
  CAPTURE(name, padding);
  const Options wanted = pyg()["batch_norm/" + name];
  levin::BatchNorm norm(
      3, {.momentum = name == "default" ? std::optional(0.1) : std::nullopt});
  take_weights(*norm, wanted["weights"]);

  const auto normalize = [&](const Tensor& x) {
    if (padding == "none") {
      return norm(x);
    }
    const auto junk = torch::full({2, 3}, NAN, x.options());
    const auto all =
        padding == "last" ? torch::cat({x, junk}) : torch::cat({junk, x});
    const auto mask = all.select(1, 0).isfinite();
    const auto out = norm(all, mask);
    CHECK(out.index({~mask}).eq(0).all().item<bool>());
    return out.index({mask});
  };
  normalize(given("x_target"));
  const auto x = given("x").requires_grad_();
  check_with_gradients(*norm, normalize(x), {{"x", x}}, wanted);
  for (const auto& item : norm->named_buffers()) {
    CHECK(gap_to(*item, wanted["after"][item.key()]) < 1e-8);
  }
  norm->eval();
  CHECK(gap_to(normalize(x), wanted["eval"]) < 1e-8);
}
