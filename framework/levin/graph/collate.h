// Joins graphs into one Batch, as PyTorch Geometric does.
#pragma once

#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/graph/fixed_size_options.h>

namespace levin {

/// All of the graphs as one batch. Besides their attributes it has:
///
///   "edge_index"  the edges, in the batch's node numbers
///   "batch"       each node's graph
///   "ptr"         each graph's first node, and the number of nodes at the end
///   "nodes_mask", "edges_mask", "graphs_mask"  true for the real rows
///
/// Its size() is the number of graphs.
LEVIN_API Batch collate(const GraphDataset& graphs);

/// Collates the graphs, and appends pad graphs to bring the batch to a fixed
/// size.
LEVIN_API Batch collate(const GraphDataset& graphs,
                        const FixedSizeOptions& options);

/// The fraction of a batch's rows that is padding, at each level.
struct Padding {
  double nodes = 0;
  double edges = 0;
  double graphs = 0;
};

LEVIN_API Padding padding_of(const Batch& batch);

namespace detail {

struct Capacity;

/// The fields that a loader adds to its batches, and those that it leaves out.
struct FieldChoice {
  std::vector<std::string> follow_batch{};
  std::vector<std::string> exclude_keys{};

  /// Throws if one of the names is not an attribute of the graphs.
  void check(const GraphStore& store) const;
};

/// Pads the batch to `capacity`, which the graphs must fit in. If `capacity` is
/// null, the batch is not padded.
Batch batch_of(const GraphStore& graphs, const Capacity* capacity,
               const FieldChoice& choice);

}  // namespace detail
}  // namespace levin
