#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <vector>

#include <levin/core/api.h>
#include <levin/graph/graph.h>

namespace levin {

namespace detail {
struct GraphStore;
}

/// An immutable set of graphs in memory, which are validated and concatenated
/// once. Copying it copies no data.
class LEVIN_API GraphDataset {
 public:
  GraphDataset();

  /// The graphs must have the same attributes, with the same types and widths.
  GraphDataset(const std::vector<Graph>& graphs);
  GraphDataset(const std::vector<HeteroGraph>& graphs);
  GraphDataset(std::initializer_list<Graph> graphs);
  GraphDataset(std::initializer_list<HeteroGraph> graphs);

  explicit GraphDataset(detail::GraphStore store);

  int64_t size() const;

  /// Returns an attribute's rows for all graphs. `field` is the name that the
  /// attribute has in a batch.
  const at::Tensor& operator[](std::string_view field) const;
  bool contains(std::string_view field) const;

  /// The graphs with these numbers, such as one part from random_split().
  GraphDataset subset(const at::Tensor& indices) const;

  /// Returns a copy of one graph. Call graph() if the data set is homogeneous,
  /// and hetero_graph() if it is heterogeneous.
  Graph graph(int64_t index) const;
  HeteroGraph hetero_graph(int64_t index) const;

  const detail::GraphStore& store() const { return *store_; }

 private:
  std::shared_ptr<const detail::GraphStore> store_;
};

}  // namespace levin
