// Layers that sum or average their neighbours. The options, the parameters'
// names and their initial distributions are PyTorch Geometric's.
#pragma once

#include <optional>

#include <torch/nn/modules/linear.h>

#include <levin/graph/nn/message_passing.h>

namespace levin {

struct GCNConvOptions {
  /// New loops weigh 2.
  bool improved = false;

  /// Keeps the first call's edges for all later calls.
  bool cached = false;

  /// Unset, as `normalize`.
  std::optional<bool> add_self_loops{};
  bool normalize = true;
  bool bias = true;
  Aggregation aggr = "add";
  Flow flow = Flow::kSourceToTarget;
};

/// It takes edge weights, and no bipartite input.
class LEVIN_API GCNConvImpl : public MessagePassing {
 public:
  using Options = GCNConvOptions;
  GCNConvImpl(Channels in_channels, int64_t out_channels,
              const Options& options = {});

  bool adds_self_loops() const override;

 private:
  struct Weighted {
    Edges edges;
    at::Tensor weights;
  };

  at::Tensor propagate(const NodeFeatures& x, const Edges& edges) override;
  Weighted normalized(const Edges& edges, const at::TensorOptions& type) const;

  Options options_;
  torch::nn::Linear lin_{nullptr};
  at::Tensor bias_;
  std::optional<Weighted> cache_;
};
using GCNConv = detail::ConvHolder<GCNConvImpl>;

struct SAGEConvOptions {
  /// It may be a list.
  Aggregation aggr = "mean";
  bool normalize = false;
  bool root_weight = true;
  bool project = false;
  bool bias = true;
  Flow flow = Flow::kSourceToTarget;
};

class LEVIN_API SAGEConvImpl : public MessagePassing {
 public:
  using Options = SAGEConvOptions;
  SAGEConvImpl(Channels in_channels, int64_t out_channels,
               const Options& options = {});

 private:
  at::Tensor propagate(const NodeFeatures& x, const Edges& edges) override;

  Options options_;
  torch::nn::Linear lin_{nullptr}, lin_l_{nullptr}, lin_r_{nullptr};
};
using SAGEConv = detail::ConvHolder<SAGEConvImpl>;

struct GraphConvOptions {
  Aggregation aggr = "add";
  bool bias = true;
  Flow flow = Flow::kSourceToTarget;
};

/// It takes edge weights.
class LEVIN_API GraphConvImpl : public MessagePassing {
 public:
  using Options = GraphConvOptions;
  GraphConvImpl(Channels in_channels, int64_t out_channels,
                const Options& options = {});

 private:
  at::Tensor propagate(const NodeFeatures& x, const Edges& edges) override;

  Aggregation aggr_;
  torch::nn::Linear lin_rel_{nullptr}, lin_root_{nullptr};
};
using GraphConv = detail::ConvHolder<GraphConvImpl>;

}  // namespace levin
