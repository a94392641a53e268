// Every shipped layer in several settings. tests/reference/graph_layers.py has
// the same list.
#pragma once

#include <levin/parity.h>

#include "support/testing.h"

namespace testing {

using Conv = std::shared_ptr<levin::MessagePassing>;

struct LayerCase {
  std::string name;

  /// What its edges carry: nothing, a weight, two features, or as many as x.
  std::string carried;

  /// From the widths of the input and of the output.
  std::function<Conv(int64_t, int64_t)> make;

  /// Whether its targets have a width of their own, that of the output.
  bool is_pair() const { return name.ends_with("_pair"); }

  /// Its edge_attr, from a matrix with at least as many columns as x.
  Tensor attr_from(const Tensor& features) const {
    if (carried == "edge_weight") {
      return features.select(1, 0);
    }
    if (carried == "edge_attr") {
      return features.narrow(1, 0, 2);
    }
    return carried.empty() ? Tensor() : features;
  }
};

inline torch::nn::Sequential gin_mlp(int64_t in, int64_t out) {
  namespace nn = torch::nn;
  return nn::Sequential(nn::Linear(in, out), nn::ReLU(), nn::Linear(out, out));
}

template <typename Layer,
          typename LayerOptions = typename Layer::ContainedType::Options>
auto conv_of(const LayerOptions& options = {}) {
  return [=](int64_t in, int64_t out) { return Layer(in, out, options).ptr(); };
}

template <typename Layer,
          typename LayerOptions = typename Layer::ContainedType::Options>
auto pair_of(const LayerOptions& options = {}) {
  return [=](int64_t in, int64_t out) {
    return Layer({in, out}, out, options).ptr();
  };
}

template <typename Layer,
          typename LayerOptions = typename Layer::ContainedType::Options>
auto gin_of(const LayerOptions& options = {}) {
  return [=](int64_t in, int64_t out) {
    return Layer(gin_mlp(in, out), options).ptr();
  };
}

inline const std::vector<LayerCase>& layer_cases() {
  using namespace levin;
  constexpr auto kBackwards = Flow::kTargetToSource;
  static const std::vector<LayerCase> cases = {
      {"gcn", "", conv_of<GCNConv>()},
      {"gcn_improved", "edge_weight", conv_of<GCNConv>({.improved = true})},
      {"gcn_backwards", "",
       conv_of<GCNConv>({.add_self_loops = false, .flow = kBackwards})},
      {"gcn_raw", "edge_weight",
       conv_of<GCNConv>({.normalize = false, .bias = false})},
      {"sage", "", conv_of<SAGEConv>()},
      {"sage_all", "",
       conv_of<SAGEConv>({.aggr = {"sum", "mean", "min", "max", "var", "std"},
                          .normalize = true,
                          .project = true})},
      {"sage_rootless", "",
       conv_of<SAGEConv>({.aggr = "max", .root_weight = false})},
      {"sage_pair", "", pair_of<SAGEConv>()},
      {"graph", "", conv_of<GraphConv>()},
      {"graph_weighted", "edge_weight", conv_of<GraphConv>({.aggr = "mean"})},
      {"gin", "", gin_of<GINConv>({.eps = 0.25})},
      {"gin_trained", "", gin_of<GINConv>({.eps = 0.25, .train_eps = true})},
      {"gine", "edge_x", gin_of<GINEConv>()},
      {"gine_edges", "edge_attr",
       gin_of<GINEConv>({.train_eps = true, .edge_dim = 2})},
      {"gat", "", conv_of<GATConv>({.heads = 2})},
      {"gat_edges", "edge_attr",
       conv_of<GATConv>(
           {.heads = 2, .concat = false, .edge_dim = 2, .residual = true})},
      {"gat_backwards", "", conv_of<GATConv>({.flow = kBackwards})},
      {"gat_pair", "", pair_of<GATConv>({.add_self_loops = false})},
      {"gatv2", "", conv_of<GATv2Conv>({.heads = 2})},
      {"gatv2_edges", "edge_attr",
       conv_of<GATv2Conv>({.negative_slope = 0.1,
                           .edge_dim = 2,
                           .fill_value = 0.5,
                           .share_weights = true,
                           .residual = true})},
      {"gatv2_backwards", "", conv_of<GATv2Conv>({.flow = kBackwards})},
      {"gatv2_pair", "", pair_of<GATv2Conv>()},
      {"transformer", "", conv_of<TransformerConv>({.heads = 2})},
      {"transformer_edges", "edge_attr",
       conv_of<TransformerConv>(
           {.heads = 2, .concat = false, .beta = true, .edge_dim = 2})},
      {"transformer_pair", "",
       pair_of<TransformerConv>({.bias = false, .root_weight = false})}};
  return cases;
}

}  // namespace testing
