#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/data/loader.h>
#include <levin/graph/collate.h>

namespace levin {

enum class FixedSizeStrategy : uint8_t {
  kPadToMax,    // num_graphs - 1 graphs in each batch
  kStreamPack,  // as many of the next graphs as fit, up to that number
};

/// What happens to graphs that do not fit.
enum class OverSizeStrategy : uint8_t {
  kError,
  kSkip,
  kTrimNodes,
  kTrimEdges,
  kTrimNodesAndEdges,
};

struct FixedSizeLoaderOptions {
  /// The number of graphs in a batch, including the pad graph. Defaults to
  /// fixed_size_options->num_graphs, or to 2 if that is unset too.
  std::optional<int64_t> batch_size{};
  bool shuffle = false;

  /// Whether to leave out a short last batch. Only kPadToMax allows this, since
  /// stream packing can make any batch short.
  bool drop_last = false;

  /// Defaults to the result of FixedSizeOptions::from_dataset().
  std::optional<FixedSizeOptions> fixed_size_options{};

  FixedSizeStrategy fixed_size_strategy = FixedSizeStrategy::kPadToMax;
  OverSizeStrategy over_size_strategy = OverSizeStrategy::kError;

  /// As in GraphLoaderOptions.
  std::vector<std::string> follow_batch{};
  std::vector<std::string> exclude_keys{};
};

/// How much one pass pads, skips and trims to reach the fixed size.
struct PaddingReport {
  int64_t batches = 0;
  int64_t graphs = 0;
  int64_t skipped_graphs = 0;
  int64_t trimmed_nodes = 0;
  int64_t trimmed_edges = 0;  // includes the edges of trimmed nodes

  /// The mean over the batches.
  Padding padding{};
};

/// Batches of graphs that all have one shape. On several ranks, each pads
/// its slice of a batch to about its share of the nodes and the edges.
class LEVIN_API FixedSizeLoader : public Loader {
 public:
  explicit FixedSizeLoader(GraphDataset dataset,
                           const FixedSizeLoaderOptions& options = {});

  NextBatch open(const Pass& pass) const override;

  /// Unknown for shuffled stream packing, where it changes with the epoch.
  std::optional<int64_t> size() const override;

  /// The number of real graphs in a full batch. Unknown for stream packing.
  std::optional<int64_t> batch_size() const override;

  const FixedSizeOptions& fixed_size_options() const;

  /// Runs through a pass and counts its padding, skipping and trimming. It
  /// counts whole batches, whichever rank `pass` names.
  PaddingReport report(const Pass& pass = {}) const;

 private:
  struct Data;
  std::shared_ptr<Data> data_;
};

}  // namespace levin
