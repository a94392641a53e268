// Seeded graphs to test layers on. They leave the global generator alone.
#pragma once

#include <cstdint>

#include <levin/core/api.h>
#include <levin/graph/graph.h>

namespace levin {

struct RandomGraphOptions {
  int64_t num_nodes = 32;

  /// How many edges a node has on average, besides its loop.
  double degree = 5;
  int64_t num_channels = 16;

  /// The width of "edge_attr", or 0 for none.
  int64_t edge_dim = 0;
  bool self_loops = true;
  uint64_t seed = 0;
};

/// An undirected graph. Each row of its "x" is positive and sums to 1.
LEVIN_API Graph random_graph(const RandomGraphOptions& options = {});

/// 6 authors with 16 features, 5 papers with 12, and 4 terms with 3. The
/// relation "to" has 15 edges from author to author, 10 from author to paper,
/// and 8 from paper to term.
LEVIN_API HeteroGraph random_heterodata(uint64_t seed = 0);

}  // namespace levin
