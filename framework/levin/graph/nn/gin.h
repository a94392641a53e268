// Graph isomorphism layers, as PyTorch Geometric has them.
#pragma once

#include <optional>

#include <torch/nn/modules/linear.h>

#include <levin/graph/nn/any_layer.h>
#include <levin/graph/nn/message_passing.h>

namespace levin {

struct GINConvOptions {
  double eps = 0;
  bool train_eps = false;
  Aggregation aggr = "add";
  Flow flow = Flow::kSourceToTarget;
};

/// nn((1 + eps) * x_i + the sum of x_j).
class LEVIN_API GINConvImpl : public MessagePassing {
 public:
  using Options = GINConvOptions;
  explicit GINConvImpl(AnyLayer nn, const Options& options = {});

 private:
  friend class GINEConvImpl;

  at::Tensor updated(const at::Tensor& neighbours, const at::Tensor& own) const;
  at::Tensor propagate(const NodeFeatures& x, const Edges& edges) override;

  AnyLayer nn_;
  Aggregation aggr_;
  at::Tensor eps_;
};
using GINConv = detail::ConvHolder<GINConvImpl>;

struct GINEConvOptions {
  double eps = 0;
  bool train_eps = false;

  /// If unset, edge_attr must be as wide as x.
  std::optional<int64_t> edge_dim{};
  Aggregation aggr = "add";
  Flow flow = Flow::kSourceToTarget;
};

/// Like GINConv, with relu(x_j + edge_attr) in place of x_j.
class LEVIN_API GINEConvImpl : public GINConvImpl {
 public:
  using Options = GINEConvOptions;
  explicit GINEConvImpl(const AnyLayer& nn, const Options& options = {});

 private:
  at::Tensor propagate(const NodeFeatures& x, const Edges& edges) override;

  torch::nn::Linear lin_{nullptr};
};
using GINEConv = detail::ConvHolder<GINEConvImpl>;

}  // namespace levin
