// Graphs with node-level, edge-level and graph-level attributes.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/batch.h>

namespace levin {

/// A graph with one kind of node and one kind of edge:
///
///   Graph{.nodes = {{"x", x}}, .edges = {{"edge_index", pairs}},
///         .graph = {{"y", label}}}
struct Graph {
  /// Attributes with a row for each node. If there are none, give the number of
  /// nodes with nodes.set_size().
  Batch nodes{};

  /// "edge_index", which holds the sources and the targets as [2, edges], and
  /// attributes with a row for each edge. Empty if there are no edges.
  Batch edges{};

  /// Graph-level attributes. A batch stacks them along a new first dimension.
  Batch graph{};

  /// Graph-level strings, such as a name. See texts_of().
  std::map<std::string, std::string> texts{};
};

struct EdgeType {
  std::string source{};
  std::string relation{};
  std::string target{};

  auto operator<=>(const EdgeType&) const = default;
};

/// A graph with types of nodes and of edges. Each type's Batch is as in Graph.
/// In an "edge_index", the nodes of each type are numbered from 0.
struct HeteroGraph {
  std::map<std::string, Batch> nodes{};
  std::map<EdgeType, Batch> edges{};
  Batch graph{};
  std::map<std::string, std::string> texts{};
};

using NodeDict = std::map<std::string, at::Tensor>;
using EdgeDict = std::map<EdgeType, at::Tensor>;

/// A batch of heterogeneous graphs has fields such as "author/x" and
/// "author/writes/paper/edge_index". These collect one attribute from all the
/// types that have it.
LEVIN_API NodeDict node_dict(const Batch& batch, std::string_view attribute);
LEVIN_API EdgeDict edge_dict(const Batch& batch, std::string_view attribute);

/// A batch holds a text as a row of bytes for each graph. This reads them back.
LEVIN_API std::vector<std::string> texts_of(const at::Tensor& field);

namespace detail {

/// Returns a name such as "author/writes/paper".
std::string name_of(const EdgeType& type);

/// The parts of a field's name between its slashes.
std::vector<std::string> path_of(std::string_view field);

}  // namespace detail
}  // namespace levin
