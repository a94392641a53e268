#pragma once

#include <levin/graph/store.h>

namespace levin::detail {

/// Removes nodes or edges of one part at random until `count` are left. Each
/// graph that had any keeps at least one, and it throws if `count` is too small
/// for that. Removing a node also removes its edges.
void trim_part(GraphStore& graphs, size_t part, int64_t count,
               const at::Generator& generator);

}  // namespace levin::detail
