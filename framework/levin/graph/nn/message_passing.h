// The base of all graph layers.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include <torch/nn/module.h>

#include <levin/core/api.h>
#include <levin/graph/nn/edges.h>

namespace levin {

/// A layer's input: `x`, or for a bipartite graph `{x_source, x_target}`, or
/// `{x_source, target_count}` if the targets have no features.
struct NodeFeatures {
  NodeFeatures(const at::Tensor& x) : source(x), target(x) {}
  NodeFeatures(at::Tensor source, at::Tensor target)
      : source(std::move(source)),
        target(std::move(target)),
        is_bipartite(true) {}
  NodeFeatures(at::Tensor source, int64_t target_count)
      : source(std::move(source)),
        target_count(target_count),
        is_bipartite(true) {}

  at::Tensor source;
  at::Tensor target;
  int64_t target_count = -1;  // only without `target`
  bool is_bipartite = false;
};

/// A layer's input width: one number, or `{source, target}`.
struct Channels {
  Channels(int64_t both) : source(both), target(both) {}
  Channels(int64_t source, int64_t target)
      : source(source), target(target), is_pair(true) {}

  int64_t source;
  int64_t target;
  bool is_pair = false;
};

/// Whether messages are sent by the nodes in the first row of edge_index, or by
/// those in the second. In a pair of NodeFeatures the senders always come
/// first.
enum class Flow : uint8_t { kSourceToTarget, kTargetToSource };

/// To write a layer, override propagate(). This class checks the input, handles
/// bipartite graphs, and lets the layer be used in HeteroConv.
class LEVIN_API MessagePassing : public torch::nn::Module {
 public:
  explicit MessagePassing(Flow flow = Flow::kSourceToTarget) : flow_(flow) {}

  /// Returns a row for each target node. `edge_attr` is the edges' features or
  /// weights, for a layer that takes them.
  at::Tensor forward(const NodeFeatures& x, const at::Tensor& edge_index,
                     const at::Tensor& edge_attr = {});

  /// HeteroConv rejects a layer that adds self-loops if its edges join two
  /// different node types.
  virtual bool adds_self_loops() const { return false; }

 protected:
  /// An Error thrown here gets the layer's name as a prefix to its message.
  virtual at::Tensor propagate(const NodeFeatures& x, const Edges& edges) = 0;

 private:
  friend class AttentionConv;

  Edges edges_of(const NodeFeatures& x, const at::Tensor& edge_index,
                 const at::Tensor& edge_attr) const;
  [[noreturn]] void fail(std::string_view problem) const;

  Flow flow_;
};

namespace detail {

/// A module holder like TORCH_MODULE's, which also accepts arguments in braces,
/// as in SAGEConv({16, 8}, 32, {.aggr = "max"}) and conv({x, y}, edge_index).
template <typename Impl>
class ConvHolder : public torch::nn::ModuleHolder<Impl> {
 public:
  using torch::nn::ModuleHolder<Impl>::ModuleHolder;

  ConvHolder(Channels in_channels, int64_t out_channels,
             const typename Impl::Options& options = {})
      : torch::nn::ModuleHolder<Impl>(
            std::make_shared<Impl>(in_channels, out_channels, options)) {}

  template <typename Network>
  ConvHolder(const Network& nn, const typename Impl::Options& options)
      : torch::nn::ModuleHolder<Impl>(std::make_shared<Impl>(nn, options)) {}

  at::Tensor operator()(const NodeFeatures& x, const at::Tensor& edge_index,
                        const at::Tensor& edge_attr = {}) {
    return this->get()->forward(x, edge_index, edge_attr);
  }
};

}  // namespace detail
}  // namespace levin
