#include <algorithm>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/graph/fixed_size_options.h>
#include <levin/graph/store.h>

namespace levin {
namespace {

template <typename Type>
int64_t total_of(const PerType<Type>& counts) {
  int64_t total = counts.each.empty() ? counts.common : 0;
  for (const auto& entry : counts.each) {
    total += entry.second;
  }
  return total;
}

/// Raises a type's count to at least `count`. `type` is the type's name split
/// at its slashes, and is empty for homogeneous graphs.
void make_room(FixedSizeOptions& options, bool is_edges,
               std::span<const std::string> type, int64_t count) {
  const auto raise = [&](int64_t& room) { room = std::max(room, count); };
  if (type.empty()) {
    raise(is_edges ? options.num_edges.common : options.num_nodes.common);
  } else if (is_edges) {
    raise(options.num_edges.each[{type[0], type[1], type[2]}]);
  } else {
    raise(options.num_nodes.each[type[0]]);
  }
}

void make_room_for(FixedSizeOptions& options, const Batch& batch) {
  if (batch.extent("graphs_mask") == nullptr) {
    throw Error(
        "FixedSizeOptions::from_loader: the batch holds no graphs. Expected a "
        "GraphLoader, or batches from collate()");
  }
  options.num_graphs = std::max(options.num_graphs, batch.size() + 1);

  for (const auto& [name, tensor] : batch.fields()) {
    const auto path = detail::path_of(name);
    const Extent* extent = batch.extent(name);
    const bool is_edges = path.back() == "edges_mask";
    if (extent != nullptr && (is_edges || path.back() == "nodes_mask")) {
      make_room(options, is_edges, std::span(path).first(path.size() - 1),
                extent->real + 1);
    }
  }
}

}  // namespace

FixedSizeOptions FixedSizeOptions::from_dataset(const GraphDataset& dataset,
                                                int64_t batch_size) {
  if (batch_size < 2) {
    throw Error(fmt::format(
        "batch_size: expected at least 2, since it counts the pad graph, found "
        "{}",
        batch_size));
  }

  FixedSizeOptions options{.num_graphs = batch_size};
  for (const auto& part : dataset.store().parts) {
    int64_t largest = 0;
    for (int64_t graph = 0; graph < dataset.size(); ++graph) {
      largest = std::max(largest, part.count(graph));
    }
    const auto type = part.type.empty() ? std::vector<std::string>()
                                        : detail::path_of(part.type);
    make_room(options, part.is_edges, type, (largest * (batch_size - 1)) + 1);
  }
  return options;
}

FixedSizeOptions FixedSizeOptions::from_loader(const Loader& loader,
                                               int64_t sample_limit) {
  if (sample_limit < 1) {
    throw Error(fmt::format("sample_limit: expected at least 1, found {}",
                            sample_limit));
  }

  FixedSizeOptions options;
  int64_t drawn = 0;
  for (int64_t epoch = 0; drawn < sample_limit; ++epoch) {
    const int64_t drawn_before = drawn;
    const NextBatch next = loader.open({.epoch = epoch});
    for (std::optional<Batch> batch; drawn < sample_limit && (batch = next());
         ++drawn) {
      make_room_for(options, *batch);
    }
    if (drawn == drawn_before) {
      throw Error(
          "FixedSizeOptions::from_loader: the loader is empty, expected at "
          "least one batch");
    }
  }
  return options;
}

int64_t FixedSizeOptions::total_num_nodes() const {
  return total_of(num_nodes);
}

int64_t FixedSizeOptions::total_num_edges() const {
  if (num_edges.each.empty() && num_edges.common == 0) {
    return total_num_nodes() * (total_num_nodes() - 1);
  }
  return total_of(num_edges);
}

}  // namespace levin
