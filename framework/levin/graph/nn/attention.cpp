#include <cmath>

#include <levin/core/error.h>
#include <levin/graph/nn/attention.h>
#include <levin/graph/nn/layer_parts.h>

namespace levin {
namespace {

/// Checks the options of an attention layer, and returns the width of its
/// output.
template <typename LayerOptions>
int64_t check_attention(const detail::LayerBuilder& builder,
                        Channels in_channels, int64_t out_channels,
                        const LayerOptions& options) {
  builder.check_channels(in_channels, out_channels);
  builder.check_size("heads", options.heads);
  builder.check_size("edge_dim", options.edge_dim);
  builder.check_dropout(options.dropout);
  builder.check_single(options.aggr);
  if constexpr (requires { options.fill_value; }) {
    if (const auto* name = std::get_if<std::string>(&options.fill_value)) {
      builder.check_single(*name);
    }
  }
  return out_channels * (options.concat ? options.heads : 1);
}

/// The projection of each row, as [rows, heads, channels].
at::Tensor per_head(const torch::nn::Linear& linear, const at::Tensor& input,
                    std::string_view what, int64_t heads) {
  const auto rows = detail::projected(linear, input, what);
  return rows.view({rows.size(0), heads, rows.size(1) / heads});
}

/// Projects the edge features for each head. The result is undefined if the
/// edges have no features.
at::Tensor edges_per_head(const torch::nn::Linear& linear, const Edges& edges,
                          int64_t heads) {
  if (linear.is_empty()) {
    detail::refuse_edge_attr(edges, "Set edge_dim");
  }
  return edges.attr().defined() ? per_head(linear, detail::edge_features(edges),
                                           "edge_attr", heads)
                                : at::Tensor();
}

/// The edges with exactly one loop at each node.
Edges with_one_loop_per_node(const Edges& edges, int64_t sources,
                             const FillValue& fill) {
  const Edges others = edges.without_self_loops();
  const at::Tensor& attr = edges.attr();
  if (!attr.defined()) {
    return others.with_self_loops();
  }

  auto shape = attr.sizes().vec();
  shape[0] = std::min(sources, edges.target_count());
  const auto* name = std::get_if<std::string>(&fill);
  return others.with_self_loops(
      name != nullptr ? others.aggregate(attr, *name).narrow(0, 0, shape[0])
                      : attr.new_full(shape, std::get<double>(fill)));
}

/// Aggregates the edges' values with their attention weights, and then
/// concatenates or averages the heads.
template <typename LayerOptions>
at::Tensor weighted_heads(const Edges& edges, const at::Tensor& values,
                          const at::Tensor& weights,
                          const LayerOptions& options) {
  const auto heads =
      edges.aggregate(values * weights.unsqueeze(-1), options.aggr);
  return options.concat ? heads.flatten(1) : heads.mean(1);
}

/// The edges that GATConv and GATv2Conv attend over.
template <typename LayerOptions>
Edges attended_edges(const NodeFeatures& x, const Edges& edges,
                     const LayerOptions& options) {
  return options.add_self_loops
             ? with_one_loop_per_node(edges, x.source.size(0),
                                      options.fill_value)
             : edges;
}

/// The last step of GATConv and GATv2Conv. The residual and the bias are both
/// optional.
at::Tensor plus_residual_and_bias(const at::Tensor& out,
                                  const torch::nn::Linear& res,
                                  const at::Tensor& x, const at::Tensor& bias) {
  const bool has_residual = !res.is_empty() && x.defined();
  return detail::plus_optional(
      has_residual ? out + detail::projected(res, x, "the targets' x") : out,
      bias);
}

}  // namespace

std::tuple<at::Tensor, at::Tensor, at::Tensor>
AttentionConv::forward_with_attention(const NodeFeatures& x,
                                      const at::Tensor& edge_index,
                                      const at::Tensor& edge_attr) {
  try {
    const auto [output, edges, weights] =
        attend(x, edges_of(x, edge_index, edge_attr));
    const auto live = edges.live().nonzero().squeeze(1);
    const auto pairs =
        at::stack({edges.sources(), edges.targets()}).index_select(1, live);
    return {output, flow_ == Flow::kSourceToTarget ? pairs : pairs.flip(0),
            weights.index_select(0, live)};
  } catch (const Error& error) {
    fail(error.what());
  }
}

at::Tensor AttentionConv::propagate(const NodeFeatures& x, const Edges& edges) {
  return attend(x, edges).output;
}

GATConvImpl::GATConvImpl(Channels in_channels, int64_t out_channels,
                         const Options& options)
    : AttentionConv(options.flow), options_(options) {
  const detail::LayerBuilder builder(*this, "GATConv");
  const int64_t width =
      check_attention(builder, in_channels, out_channels, options);
  const int64_t inner = options.heads * out_channels;

  lin_src_ = builder.glorot_linear(in_channels.is_pair ? "lin_src" : "lin",
                                   in_channels.source, inner);
  lin_dst_ = in_channels.is_pair
                 ? builder.glorot_linear("lin_dst", in_channels.target, inner)
                 : lin_src_;
  att_src_ = builder.glorot("att_src", {1, options.heads, out_channels});
  att_dst_ = builder.glorot("att_dst", {1, options.heads, out_channels});
  if (options.edge_dim) {
    lin_edge_ = builder.glorot_linear("lin_edge", *options.edge_dim, inner);
    att_edge_ = builder.glorot("att_edge", {1, options.heads, out_channels});
  }
  if (options.residual) {
    res_ = builder.glorot_linear("res", in_channels.target, width);
  }
  bias_ = builder.bias(options.bias, width);
}

detail::AttentionResult GATConvImpl::attend(const NodeFeatures& x,
                                            const Edges& edges) {
  const int64_t heads = options_.heads;
  const Edges all = attended_edges(x, edges, options_);

  const auto sources = per_head(lin_src_, x.source, "x", heads);
  auto scores = all.at_sources((sources * att_src_).sum(-1));
  if (x.target.defined()) {
    const bool is_same = !x.is_bipartite && lin_src_.ptr() == lin_dst_.ptr();
    const auto targets =
        is_same ? sources
                : per_head(lin_dst_, x.target, "the targets' x", heads);
    scores = scores + all.at_targets((targets * att_dst_).sum(-1));
  }
  if (const auto own = edges_per_head(lin_edge_, all, heads); own.defined()) {
    scores = scores + (own * att_edge_).sum(-1);
  }

  const auto weights =
      at::dropout(all.softmax(at::leaky_relu(scores, options_.negative_slope)),
                  options_.dropout, is_training());
  const auto out =
      weighted_heads(all, all.at_sources(sources), weights, options_);
  return {plus_residual_and_bias(out, res_, x.target, bias_), all, weights};
}

GATv2ConvImpl::GATv2ConvImpl(Channels in_channels, int64_t out_channels,
                             const Options& options)
    : AttentionConv(options.flow), options_(options) {
  const detail::LayerBuilder builder(*this, "GATv2Conv");
  const int64_t width =
      check_attention(builder, in_channels, out_channels, options);
  const int64_t inner = options.heads * out_channels;
  if (options.share_weights && in_channels.source != in_channels.target) {
    builder.fail("share_weights needs sources and targets of one width");
  }

  lin_l_ =
      builder.glorot_linear("lin_l", in_channels.source, inner, options.bias);
  lin_r_ = options.share_weights
               ? torch::nn::Linear(register_module("lin_r", lin_l_))
               : builder.glorot_linear("lin_r", in_channels.target, inner,
                                       options.bias);
  att_ = builder.glorot("att", {1, options.heads, out_channels});
  if (options.edge_dim) {
    lin_edge_ = builder.glorot_linear("lin_edge", *options.edge_dim, inner);
  }
  if (options.residual) {
    res_ = builder.glorot_linear("res", in_channels.target, width);
  }
  bias_ = builder.bias(options.bias, width);
}

detail::AttentionResult GATv2ConvImpl::attend(const NodeFeatures& x,
                                              const Edges& edges) {
  const int64_t heads = options_.heads;
  const Edges all = attended_edges(x, edges, options_);

  const auto values = all.at_sources(per_head(lin_l_, x.source, "x", heads));
  const auto mixed = detail::plus_optional(
      values +
          all.at_targets(per_head(lin_r_, x.target, "the targets' x", heads)),
      edges_per_head(lin_edge_, all, heads));
  const auto scores =
      (at::leaky_relu(mixed, options_.negative_slope) * att_).sum(-1);

  const auto weights =
      at::dropout(all.softmax(scores), options_.dropout, is_training());
  const auto out = weighted_heads(all, values, weights, options_);
  return {plus_residual_and_bias(out, res_, x.target, bias_), all, weights};
}

TransformerConvImpl::TransformerConvImpl(Channels in_channels,
                                         int64_t out_channels,
                                         const Options& options)
    : AttentionConv(options.flow), options_(options) {
  const detail::LayerBuilder builder(*this, "TransformerConv");
  const int64_t width =
      check_attention(builder, in_channels, out_channels, options);
  const int64_t inner = options.heads * out_channels;
  const bool bias = options.bias;

  lin_key_ = builder.linear("lin_key", in_channels.source, inner, bias);
  lin_query_ = builder.linear("lin_query", in_channels.target, inner, bias);
  lin_value_ = builder.linear("lin_value", in_channels.source, inner, bias);
  if (options.edge_dim) {
    lin_edge_ =
        builder.linear("lin_edge", *options.edge_dim, inner, /*bias=*/false);
  }
  // PyTorch Geometric's state dict has lin_skip even if root_weight is false.
  lin_skip_ = builder.linear("lin_skip", in_channels.target, width, bias);
  if (options.beta && options.root_weight) {
    lin_beta_ = builder.linear("lin_beta", 3 * width, 1, /*bias=*/false);
  }
}

detail::AttentionResult TransformerConvImpl::attend(const NodeFeatures& x,
                                                    const Edges& edges) {
  const int64_t heads = options_.heads;
  if (options_.edge_dim && !edges.attr().defined()) {
    throw Error("edge_dim is set, but there is no edge_attr");
  }
  const auto own = edges_per_head(lin_edge_, edges, heads);
  const auto sent = [&](const torch::nn::Linear& linear) {
    return detail::plus_optional(
        edges.at_sources(per_head(linear, x.source, "x", heads)), own);
  };

  const auto keys = sent(lin_key_);
  const auto queries =
      edges.at_targets(per_head(lin_query_, x.target, "the targets' x", heads));
  const auto weights =
      edges.softmax((queries * keys).sum(-1) / std::sqrt(keys.size(-1)));
  auto out = weighted_heads(
      edges, sent(lin_value_),
      at::dropout(weights, options_.dropout, is_training()), options_);

  if (!lin_beta_.is_empty()) {
    const auto root = lin_skip_(x.target);
    const auto beta = lin_beta_(at::cat({out, root, out - root}, -1)).sigmoid();
    out = (beta * root) + ((1 - beta) * out);
  } else if (options_.root_weight) {
    out = out + lin_skip_(x.target);
  }
  return {out, edges, weights};
}

}  // namespace levin
