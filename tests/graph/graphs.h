// Small graphs for the tests.
#pragma once

#include <random>

#include <levin/parity.h>

#include "support/testing.h"

namespace testing {

using levin::FixedSizeLoader;
using levin::FixedSizeOptions;
using levin::Graph;
using levin::GraphDataset;
using levin::GraphLoader;
using levin::HeteroGraph;
using Ids = std::vector<int64_t>;

inline Tensor integers(std::string_view text) {
  return numbers(text).to(torch::kLong);
}

inline Ids ids(const Tensor& tensor) {
  const auto flat = tensor.to(torch::kCPU, torch::kLong).flatten().contiguous();
  const auto* first = flat.const_data_ptr<int64_t>();
  return {first, first + flat.numel()};
}

/// Edge i goes from node i to node i + 1, around a ring. Node i has the feature
/// 100 * id + i, an edge has its source's, and "y" is the id.
inline Graph ring(int64_t nodes, int64_t edges, int64_t id = 0) {
  const auto x =
      (torch::arange(nodes).unsqueeze(1) + (100 * id)).to(torch::kFloat);
  const auto sources = torch::arange(edges) % nodes;
  return {
      .nodes = {{"x", x}},
      .edges = {{"edge_index", torch::stack({sources, (sources + 1) % nodes})},
                {"edge_attr", x.index_select(0, sources)}},
      .graph = {{"y", torch::scalar_tensor(id, torch::kLong)}}};
}

/// Rings of these (nodes, edges), with ids from 0.
inline GraphDataset rings(const std::vector<std::array<int64_t, 2>>& sizes) {
  std::vector<Graph> graphs;
  graphs.reserve(sizes.size());
  for (const auto& [nodes, edges] : sizes) {
    graphs.push_back(ring(nodes, edges, std::ssize(graphs)));
  }
  return graphs;
}

inline std::vector<Batch> batches_of(const levin::Loader& loader,
                                     const levin::Pass& pass = {}) {
  std::vector<Batch> batches;
  for (auto next = loader.open(pass); auto batch = next();) {
    batches.push_back(*batch);
  }
  return batches;
}

/// The ids of the real graphs in each batch.
inline std::vector<Ids> graphs_in(const levin::Loader& loader,
                                  const levin::Pass& pass = {}) {
  std::vector<Ids> graphs;
  for (const auto& batch : batches_of(loader, pass)) {
    graphs.push_back(ids(batch["y"].masked_select(batch["graphs_mask"])));
  }
  return graphs;
}

/// A few random graphs in float64, and a random amount of padding for them.
/// Single nodes, isolated nodes, loops, repeated edges and no edges all occur.
struct PaddedCase {
  explicit PaddedCase(uint64_t seed) : random_(seed) {
    torch::manual_seed(seed);
    std::vector<Graph> graphs(between(2, 4));
    for (auto& graph : graphs) {
      const int64_t nodes = between(1, 6);
      const int64_t edges = between(0, 2) * between(1, 6);
      graph = {
          .nodes = {{"x", torch::randn({nodes, 3}, torch::kDouble)},
                    {"node_y", torch::randint(3, {nodes})},
                    {"node_target",
                     torch::randn({nodes, 3}, torch::kDouble).log_softmax(1)}},
          .edges = {{"edge_index", torch::randint(nodes, {2, edges})},
                    {"edge_attr", torch::rand({edges, 3}, torch::kDouble)}},
          .graph = {{"graph_y", torch::randint(3, {})},
                    {"graph_target",
                     torch::randn({3}, torch::kDouble).log_softmax(0)}}};
    }
    regular = levin::collate(graphs);

    // Equal counts of nodes, edges and graphs are the hardest to tell apart.
    Ids counts = {regular["x"].size(0) + between(1, 9),
                  regular["edge_attr"].size(0) + between(1, 9),
                  regular.size() + between(1, 4)};
    if (seed % 3 == 0) {
      counts.assign(3, std::ranges::max(counts));
    }
    padded = levin::collate(graphs, {.num_nodes = counts[0],
                                     .num_edges = counts[1],
                                     .num_graphs = counts[2],
                                     .node_pad_value = 2,
                                     .edge_pad_value = 3,
                                     .graph_pad_value = 1});
  }

  Batch regular;
  Batch padded;

 private:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

  std::mt19937_64 random_;
};

}  // namespace testing
