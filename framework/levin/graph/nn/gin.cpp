#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/graph/nn/gin.h>
#include <levin/graph/nn/layer_parts.h>

namespace levin {
namespace {

/// Infers a network's input width from its first weight matrix.
std::optional<int64_t> input_width_of(const AnyLayer& network) {
  if (network.module) {
    for (const auto& parameter : network.module->parameters()) {
      if (parameter.dim() == 2) {
        return parameter.size(1);
      }
    }
  }
  return std::nullopt;
}

}  // namespace

GINConvImpl::GINConvImpl(AnyLayer nn, const Options& options)
    : MessagePassing(options.flow), nn_(std::move(nn)), aggr_(options.aggr) {
  detail::LayerBuilder(*this, "GINConv").check_single(aggr_);
  if (nn_.module) {
    register_module("nn", nn_.module);
  }
  const auto eps = torch::full({1}, options.eps);
  eps_ = options.train_eps ? register_parameter("eps", eps)
                           : register_buffer("eps", eps);
}

at::Tensor GINConvImpl::updated(const at::Tensor& neighbours,
                                const at::Tensor& own) const {
  if (!own.defined()) {
    return nn_.forward(neighbours);
  }
  if (own.sizes() != neighbours.sizes()) {
    throw Error(fmt::format(
        "the targets' x is {}, expected {}: as wide as the sources'",
        detail::describe(own), detail::describe(neighbours)));
  }
  return nn_.forward(neighbours.addcmul(own, eps_ + 1));
}

at::Tensor GINConvImpl::propagate(const NodeFeatures& x, const Edges& edges) {
  detail::refuse_edge_attr(edges, "GINEConv takes it");
  return updated(edges.aggregate_sources(x.source, aggr_), x.target);
}

GINEConvImpl::GINEConvImpl(const AnyLayer& nn, const Options& options)
    : GINConvImpl(nn, {.eps = options.eps,
                       .train_eps = options.train_eps,
                       .aggr = options.aggr,
                       .flow = options.flow}) {
  const detail::LayerBuilder builder(*this, "GINEConv");
  builder.check_size("edge_dim", options.edge_dim);
  if (options.edge_dim) {
    const auto width = input_width_of(nn);
    if (!width) {
      builder.fail(
          "edge_dim needs the input width of nn, which has no weight matrix");
    }
    lin_ = builder.linear("lin", *options.edge_dim, *width, /*bias=*/true);
  }
}

at::Tensor GINEConvImpl::propagate(const NodeFeatures& x, const Edges& edges) {
  auto attr = detail::edge_features(edges);
  if (!lin_.is_empty()) {
    attr = detail::projected(lin_, attr, "edge_attr");
  }
  const auto neighbours = edges.at_sources(x.source);
  if (!attr.defined() || attr.sizes() != neighbours.sizes()) {
    throw Error(fmt::format(
        "edge_attr {} {}, expected {}: as wide as x{}",
        lin_.is_empty() ? "is" : "is projected to", detail::describe(attr),
        detail::describe(neighbours),
        lin_.is_empty() ? ". For another width, set edge_dim" : ""));
  }
  return updated(edges.aggregate((neighbours + attr).relu(), aggr_), x.target);
}

}  // namespace levin
