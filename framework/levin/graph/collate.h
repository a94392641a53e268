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
///   "nodes_mask", "edges_mask", "graphs_mask"  true for what is real
///
/// Its size() is the number of graphs.
LEVIN_API Batch collate(const GraphDataset& graphs);

/// The same, followed by pad graphs that bring it to a fixed size.
LEVIN_API Batch collate(const GraphDataset& graphs,
                        const FixedSizeOptions& options);

/// The shares, from 0 to 1, of a batch's rows that are padding.
struct Padding {
  double nodes = 0;
  double edges = 0;
  double graphs = 0;
};

LEVIN_API Padding padding_of(const Batch& batch);

namespace detail {

struct Capacity;

/// Which fields a loader's batches have besides the usual ones, or lack.
struct FieldChoice {
  std::vector<std::string> follow_batch{};
  std::vector<std::string> exclude_keys{};

  /// A name that is no attribute is an Error.
  void check(const GraphStore& store) const;
};

/// Without a capacity there is no padding. With one, the graphs must fit.
Batch batch_of(const GraphStore& graphs, const Capacity* capacity,
               const FieldChoice& choice);

}  // namespace detail
}  // namespace levin
