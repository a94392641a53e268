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

/// Either one count that applies to each type, or a separate count per type.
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

/// The shape that every batch is padded to. The three counts include the
/// padding.
struct LEVIN_API FixedSizeOptions {
  PerType<std::string> num_nodes{};

  /// Defaults to N * (N - 1), where N is total_num_nodes().
  PerType<EdgeType> num_edges{};

  /// A loader reserves at least one of these graphs for padding.
  int64_t num_graphs = 2;

  double node_pad_value = 0;
  double edge_pad_value = 0;
  double graph_pad_value = 0;

  /// Pad values for individual graph-level attributes and texts. A text that is
  /// not listed is padded with the first graph's text.
  std::map<std::string, std::variant<int64_t, double, std::string>>
      pad_graph_defaults{};

  /// Returns sizes that fit any batch_size - 1 graphs of the data set, plus one
  /// pad graph.
  static FixedSizeOptions from_dataset(const GraphDataset& dataset,
                                       int64_t batch_size);

  /// Returns sizes that fit each of the first `sample_limit` batches of a graph
  /// loader, over as many epochs as that takes. They are much tighter than
  /// those of from_dataset(), but a later batch may not fit.
  static FixedSizeOptions from_loader(const Loader& loader,
                                      int64_t sample_limit = 1000);

  /// Returns the sum of the per-type counts, or the common count if no types
  /// are listed.
  int64_t total_num_nodes() const;
  int64_t total_num_edges() const;
};

}  // namespace levin
