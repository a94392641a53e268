#pragma once

#include <optional>
#include <string>

#include <levin/graph/fixed_size_options.h>
#include <levin/graph/store.h>

namespace levin::detail {

/// FixedSizeOptions as they apply to one data set.
struct Capacity {
  /// Checks the options against the data.
  Capacity(const FixedSizeOptions& options, const GraphStore& store);

  /// The first part that has no room for these counts, nodes before edges. Pad
  /// edges need a pad node at each end, so that counts as well.
  std::optional<size_t> overflow(const GraphStore& store,
                                 const Ids& counts) const;

  /// `31 nodes, but num_nodes is 30, which includes a pad node`.
  std::string complaint(const GraphStore& store, size_t part,
                        int64_t count) const;

  FixedSizeOptions options;

  /// The padded length of each part.
  Ids rows;
};

}  // namespace levin::detail
