#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/graph/nn/convs.h>
#include <levin/graph/nn/layer_parts.h>

namespace levin {
namespace {

void expect_node_width(const at::Tensor& x, int64_t width) {
  if (x.dim() != 2 || x.size(1) != width) {
    throw Error(fmt::format("x is {}, expected a matrix with {} columns",
                            detail::describe(x), width));
  }
}

/// The weight of each node's last loop, or `fill` for a node without one.
at::Tensor loop_weights_of(const Edges& edges, const at::Tensor& weights,
                           double fill) {
  const auto numbers = at::arange(edges.size(), edges.sources().options());
  const auto last_loop =
      numbers.new_full({edges.target_count()}, -1)
          .scatter_reduce(
              0, edges.targets(),
              numbers.masked_fill(edges.sources() != edges.targets(), -1),
              "amax");
  return at::cat({weights.new_full({1, 1}, fill), weights})
      .index_select(0, last_loop + 1);
}

at::Tensor weighted_aggregate(const Edges& edges, const at::Tensor& x,
                              const at::Tensor& weights,
                              const Aggregation& aggr) {
  return weights.defined()
             ? edges.aggregate(edges.at_sources(x) * weights, aggr)
             : edges.aggregate_sources(x, aggr);
}

}  // namespace

GCNConvImpl::GCNConvImpl(Channels in_channels, int64_t out_channels,
                         const Options& options)
    : MessagePassing(options.flow), options_(options) {
  const detail::LayerBuilder builder(*this, "GCNConv");
  builder.check_channels(in_channels, out_channels);
  builder.check_single(options.aggr);
  if (in_channels.is_pair) {
    builder.fail("in_channels is a pair, but it takes no bipartite input");
  }
  if (options.add_self_loops.value_or(false) && !options.normalize) {
    builder.fail("add_self_loops needs normalize, which adds them");
  }
  lin_ = builder.glorot_linear("lin", in_channels.source, out_channels);
  bias_ = builder.bias(options.bias, out_channels);
}

bool GCNConvImpl::adds_self_loops() const {
  return options_.add_self_loops.value_or(options_.normalize);
}

GCNConvImpl::Weighted GCNConvImpl::normalized(
    const Edges& edges, const at::TensorOptions& type) const {
  Weighted result{.edges = edges, .weights = detail::edge_weights(edges)};
  auto& weights = result.weights;
  if (!weights.defined()) {
    weights = at::ones({edges.size(), 1}, type);
  }
  if (adds_self_loops()) {
    const auto loops =
        loop_weights_of(edges, weights, options_.improved ? 2 : 1);
    const bool has_column = edges.attr().defined() && edges.attr().dim() > 1;
    result.edges = edges.without_self_loops().with_self_loops(
        has_column ? loops : loops.squeeze(1));
    weights = at::cat({weights, loops});
  }

  // A degree of 0 is masked before rsqrt as well as after it, or the gradient
  // would be NaN.
  const auto degrees = result.edges.aggregate(weights, "sum");
  const auto is_alone = degrees == 0;
  const auto scales =
      degrees.masked_fill(is_alone, 1).rsqrt().masked_fill(is_alone, 0);
  weights = weights * result.edges.at_sources(scales) *
            result.edges.at_targets(scales);
  return result;
}

at::Tensor GCNConvImpl::propagate(const NodeFeatures& x, const Edges& edges) {
  if (x.is_bipartite) {
    throw Error(
        "x is a pair, but it takes no bipartite input. SAGEConv and GraphConv "
        "do");
  }
  const auto features = detail::projected(lin_, x.source, "x");

  Weighted graph{.edges = edges, .weights = detail::edge_weights(edges)};
  if (options_.normalize) {
    graph = cache_ ? *cache_ : normalized(edges, x.source.options());
    if (options_.cached) {
      cache_ = graph;
    }
  }
  return detail::plus_optional(
      weighted_aggregate(graph.edges, features, graph.weights, options_.aggr),
      bias_);
}

SAGEConvImpl::SAGEConvImpl(Channels in_channels, int64_t out_channels,
                           const Options& options)
    : MessagePassing(options.flow), options_(options) {
  const detail::LayerBuilder builder(*this, "SAGEConv");
  builder.check_channels(in_channels, out_channels);
  const int64_t width = in_channels.source;
  if (options.project) {
    lin_ = builder.linear("lin", width, width, /*bias=*/true);
  }
  lin_l_ = builder.linear("lin_l", width * std::ssize(options.aggr.names()),
                          out_channels, options.bias);
  if (options.root_weight) {
    lin_r_ = builder.linear("lin_r", in_channels.target, out_channels,
                            /*bias=*/false);
  }
}

at::Tensor SAGEConvImpl::propagate(const NodeFeatures& x, const Edges& edges) {
  detail::refuse_edge_attr(edges, "GraphConv takes edge weights");
  expect_node_width(x.source,
                    lin_l_->weight.size(1) / std::ssize(options_.aggr.names()));

  const auto messages = options_.project ? lin_(x.source).relu() : x.source;
  auto out = lin_l_(edges.aggregate_sources(messages, options_.aggr));
  if (options_.root_weight && x.target.defined()) {
    out = out + detail::projected(lin_r_, x.target, "the targets' x");
  }
  if (options_.normalize) {
    constexpr double kShortest = 1e-12;
    out = out / out.norm(2, {-1}, /*keepdim=*/true).clamp_min(kShortest);
  }
  return out;
}

GraphConvImpl::GraphConvImpl(Channels in_channels, int64_t out_channels,
                             const Options& options)
    : MessagePassing(options.flow), aggr_(options.aggr) {
  const detail::LayerBuilder builder(*this, "GraphConv");
  builder.check_channels(in_channels, out_channels);
  builder.check_single(options.aggr);
  lin_rel_ =
      builder.linear("lin_rel", in_channels.source, out_channels, options.bias);
  lin_root_ = builder.linear("lin_root", in_channels.target, out_channels,
                             /*bias=*/false);
}

at::Tensor GraphConvImpl::propagate(const NodeFeatures& x, const Edges& edges) {
  expect_node_width(x.source, lin_rel_->weight.size(1));
  const auto out = lin_rel_(
      weighted_aggregate(edges, x.source, detail::edge_weights(edges), aggr_));
  return x.target.defined()
             ? out + detail::projected(lin_root_, x.target, "the targets' x")
             : out;
}

}  // namespace levin
