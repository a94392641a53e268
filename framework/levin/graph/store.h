// Many graphs in a few tensors, so that a batch costs one gather per attribute.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include <levin/graph/graph.h>

namespace levin::detail {

using Ids = std::vector<int64_t>;

/// One type of node, or one type of edge, over all graphs.
struct GraphPart {
  /// The type's name in a field, which is empty for a homogeneous graph.
  std::string type{};

  /// Graph i has the rows from offsets[i] up to offsets[i + 1].
  Ids offsets{0};
  Batch attributes{};

  /// These are for edge types. `end_parts` indexes the source's and the
  /// target's node part. `ends` holds each edge's source and target, numbered
  /// from the first node of the edge's own graph.
  bool is_edges = false;
  std::array<size_t, 2> end_parts{};
  std::vector<std::array<int64_t, 2>> ends{};

  int64_t total() const { return offsets.back(); }
  int64_t count(int64_t graph) const {
    return offsets[graph + 1] - offsets[graph];
  }

  /// "nodes" or "edges".
  const char* level() const { return is_edges ? "edges" : "nodes"; }

  /// What an attribute is called in a batch.
  std::string field(std::string_view attribute) const;

  /// `nodes`, or `"author" nodes`, for messages.
  std::string description() const;
};

/// A homogeneous graph is stored with one node type and one edge type, both
/// unnamed.
struct GraphStore {
  int64_t size = 0;
  bool is_hetero = false;

  /// The node types, and then the edge types.
  std::vector<GraphPart> parts{};

  /// These have a row for each graph. A text is stored as its bytes, padded
  /// with zeros.
  Batch attributes{};
  Batch texts{};

  /// The chosen graphs, in that order.
  GraphStore select(std::span<const int64_t> graphs) const;

  /// Every attribute and text, by its name in a batch.
  std::map<std::string, const at::Tensor*> fields() const;

  /// How many rows each part has.
  Ids totals() const;
};

/// Checks the graphs, and joins them.
GraphStore store_of(const std::vector<Graph>& graphs);
GraphStore store_of(const std::vector<HeteroGraph>& graphs);

at::Tensor tensor_of_ids(std::span<const int64_t> ids);
Ids ids_of(const at::Tensor& tensor);

/// The given rows of every field.
Batch rows_of(const Batch& fields, std::span<const int64_t> rows);

}  // namespace levin::detail
