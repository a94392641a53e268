// Decides which graphs share a fixed-size batch.
#pragma once

#include <vector>

#include <levin/graph/capacity.h>
#include <levin/graph/fixed_size_loader.h>

namespace levin::detail {

struct PackingPlan {
  std::vector<Ids> batches{};
  int64_t skipped = 0;
};

/// `order` lists all graphs. A batch that does not fit stays in the plan unless
/// the strategy is to skip.
PackingPlan plan_packing(const GraphStore& store, const Capacity& capacity,
                         const FixedSizeLoaderOptions& options, Ids order);

/// How many rows one graph has in each part.
Ids counts_of(const GraphStore& store, int64_t graph);

}  // namespace levin::detail
