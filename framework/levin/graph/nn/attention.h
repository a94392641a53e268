// Graph attention layers. The options, the parameters' names and their initial
// distributions are PyTorch Geometric's.
#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <variant>

#include <torch/nn/modules/linear.h>

#include <levin/graph/nn/message_passing.h>

namespace levin {

namespace detail {

struct AttentionResult {
  at::Tensor output;
  Edges edges;
  at::Tensor weights;
};

}  // namespace detail

/// What the three attention layers share.
class LEVIN_API AttentionConv : public MessagePassing {
 public:
  using MessagePassing::MessagePassing;

  /// The output, the edge_index with any added loops, and the weight of each of
  /// those edges for each head.
  std::tuple<at::Tensor, at::Tensor, at::Tensor> forward_with_attention(
      const NodeFeatures& x, const at::Tensor& edge_index,
      const at::Tensor& edge_attr = {});

 private:
  virtual detail::AttentionResult attend(const NodeFeatures& x,
                                         const Edges& edges) = 0;
  at::Tensor propagate(const NodeFeatures& x, const Edges& edges) final;
};

/// The edge_attr of an added loop: a number, or the name of an Aggregation of
/// the node's other incoming edges.
using FillValue = std::variant<double, std::string>;

struct GATConvOptions {
  int64_t heads = 1;
  bool concat = true;
  double negative_slope = 0.2;
  double dropout = 0;
  bool add_self_loops = true;
  std::optional<int64_t> edge_dim{};
  FillValue fill_value = "mean";
  bool bias = true;
  bool residual = false;
  Aggregation aggr = "add";
  Flow flow = Flow::kSourceToTarget;
};

class LEVIN_API GATConvImpl : public AttentionConv {
 public:
  using Options = GATConvOptions;
  GATConvImpl(Channels in_channels, int64_t out_channels,
              const Options& options = {});

  bool adds_self_loops() const override { return options_.add_self_loops; }

 private:
  detail::AttentionResult attend(const NodeFeatures& x,
                                 const Edges& edges) override;

  Options options_;
  torch::nn::Linear lin_src_{nullptr}, lin_dst_{nullptr}, lin_edge_{nullptr},
      res_{nullptr};
  at::Tensor att_src_, att_dst_, att_edge_, bias_;
};
using GATConv = detail::ConvHolder<GATConvImpl>;

struct GATv2ConvOptions {
  int64_t heads = 1;
  bool concat = true;
  double negative_slope = 0.2;
  double dropout = 0;
  bool add_self_loops = true;
  std::optional<int64_t> edge_dim{};
  FillValue fill_value = "mean";
  bool bias = true;
  bool share_weights = false;
  bool residual = false;
  Aggregation aggr = "add";
  Flow flow = Flow::kSourceToTarget;
};

/// The targets must have features.
class LEVIN_API GATv2ConvImpl : public AttentionConv {
 public:
  using Options = GATv2ConvOptions;
  GATv2ConvImpl(Channels in_channels, int64_t out_channels,
                const Options& options = {});

  bool adds_self_loops() const override { return options_.add_self_loops; }

 private:
  detail::AttentionResult attend(const NodeFeatures& x,
                                 const Edges& edges) override;

  Options options_;
  torch::nn::Linear lin_l_{nullptr}, lin_r_{nullptr}, lin_edge_{nullptr},
      res_{nullptr};
  at::Tensor att_, bias_;
};
using GATv2Conv = detail::ConvHolder<GATv2ConvImpl>;

struct TransformerConvOptions {
  int64_t heads = 1;
  bool concat = true;
  bool beta = false;
  double dropout = 0;
  std::optional<int64_t> edge_dim{};
  bool bias = true;
  bool root_weight = true;
  Aggregation aggr = "add";
  Flow flow = Flow::kSourceToTarget;
};

/// The targets must have features.
class LEVIN_API TransformerConvImpl : public AttentionConv {
 public:
  using Options = TransformerConvOptions;
  TransformerConvImpl(Channels in_channels, int64_t out_channels,
                      const Options& options = {});

 private:
  detail::AttentionResult attend(const NodeFeatures& x,
                                 const Edges& edges) override;

  Options options_;
  torch::nn::Linear lin_key_{nullptr}, lin_query_{nullptr}, lin_value_{nullptr},
      lin_edge_{nullptr}, lin_skip_{nullptr}, lin_beta_{nullptr};
};
using TransformerConv = detail::ConvHolder<TransformerConvImpl>;

}  // namespace levin
