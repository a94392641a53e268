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

  /// Returns the first part that has no room for these counts, checking nodes
  /// before edges. If edges need padding, their node types must also have room
  /// for a pad node.
  std::optional<size_t> overflow(const GraphStore& store,
                                 const Ids& counts) const;

  /// Returns text such as `31 nodes, but num_nodes is 30, which includes a pad
  /// node`.
  std::string describe_overflow(const GraphStore& store, size_t part,
                                int64_t count) const;

  /// The room for one rank's slice of a batch, which nearly every slice fits.
  /// It has as many graphs as this one.
  Capacity for_one_of(int ranks, const GraphStore& store) const;

  FixedSizeOptions options;

  /// The padded length of each part.
  Ids rows;
};

}  // namespace levin::detail
