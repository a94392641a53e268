#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <variant>

#include <levin/core/api.h>
#include <levin/data/loader.h>
#include <levin/graph/dataset.h>

namespace levin {

/// One count that every type gets in full, or a count for each type.
template <typename Type>
struct PerType {
  PerType() = default;
  PerType(int64_t count) : common(count) {}
  PerType(std::map<Type, int64_t> counts) : each(std::move(counts)) {}
  PerType(std::initializer_list<std::pair<const Type, int64_t>> counts)
      : each(counts) {}

  int64_t common = 0;
  std::map<Type, int64_t> each;
};

/// The one shape of all batches. The three counts include the padding.
struct LEVIN_API FixedSizeOptions {
  PerType<std::string> num_nodes{};

  /// Unset, it is N * (N - 1), where N is total_num_nodes().
  PerType<EdgeType> num_edges{};

  /// A loader keeps at least one of them for padding.
  int64_t num_graphs = 2;

  double node_pad_value = 0;
  double edge_pad_value = 0;
  double graph_pad_value = 0;

  /// Pad values for single graph-level attributes and texts. A text that is
  /// not listed repeats the first graph's.
  std::map<std::string, std::variant<int64_t, double, std::string>>
      pad_graph_defaults{};

  /// Room for any batch_size - 1 graphs of the data set, and one pad graph.
  static FixedSizeOptions from_dataset(const GraphDataset& dataset,
                                       int64_t batch_size);

  /// Room for the largest of `sample_limit` batches from a graph loader, over
  /// as many epochs as that takes. It is an estimate, and much tighter.
  static FixedSizeOptions from_loader(const Loader& loader,
                                      int64_t sample_limit = 1000);

  /// The sums over the listed types, or else the common count.
  int64_t total_num_nodes() const;
  int64_t total_num_edges() const;
};

}  // namespace levin
