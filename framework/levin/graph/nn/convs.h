// Layers that sum or average their neighbours. The options, the parameters'
// names and their initial distributions are PyTorch Geometric's.
#pragma once

#include <optional>

#include <torch/nn/modules/linear.h>

#include <levin/graph/nn/message_passing.h>

namespace levin {

struct GCNConvOptions {
  /// Gives added self-loops a weight of 2 instead of 1.
  bool improved = false;

  /// Reuses the normalized edges of the first call in all later calls.
  bool cached = false;

  /// Defaults to the value of `normalize`.
  std::optional<bool> add_self_loops{};
  bool normalize = true;
  bool bias = true;
  Aggregation aggr = "add";
  Flow flow = Flow::kSourceToTarget;
};

/// Accepts edge weights as edge_attr. It does not accept bipartite input.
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
  /// One aggregation, or a list of them.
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

/// Accepts edge weights as edge_attr.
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
