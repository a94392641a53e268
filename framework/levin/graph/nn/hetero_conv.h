#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <levin/graph/graph.h>
#include <levin/graph/nn/message_passing.h>

namespace levin {

/// A type of edge, and the layer for it.
struct Relation {
  Relation(EdgeType type, std::shared_ptr<MessagePassing> conv)
      : type(std::move(type)), conv(std::move(conv)) {}

  template <typename Impl>
  Relation(EdgeType type, const torch::nn::ModuleHolder<Impl>& conv)
      : Relation(std::move(type), conv.ptr()) {}

  EdgeType type;
  std::shared_ptr<MessagePassing> conv;
};

/// Runs a layer for each type of edge, and combines what each type of node
/// gets. `aggr` is "sum", "mean", "min", "max", "cat", or "none", which stacks
/// the results as [nodes, relations, channels].
class LEVIN_API HeteroConvImpl : public torch::nn::Module {
 public:
  explicit HeteroConvImpl(std::vector<Relation> relations,
                          std::string aggr = "sum");

  /// A relation without an edge_index is skipped. A type of node that gets
  /// nothing is absent from the result.
  NodeDict forward(const NodeDict& x, const EdgeDict& edge_index,
                   const EdgeDict& edge_attr = {});

 private:
  at::Tensor combined(const std::string& type,
                      const std::vector<at::Tensor>& results) const;

  std::vector<Relation> relations_;
  std::string aggr_;
};

class HeteroConv : public torch::nn::ModuleHolder<HeteroConvImpl> {
 public:
  using ModuleHolder::ModuleHolder;

  explicit HeteroConv(std::initializer_list<Relation> relations,
                      std::string aggr = "sum")
      : ModuleHolder(
            std::make_shared<HeteroConvImpl>(relations, std::move(aggr))) {}
};

}  // namespace levin
