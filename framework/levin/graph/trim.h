#pragma once

#include <levin/graph/store.h>

namespace levin::detail {

/// Removes nodes or edges of one part at random until `count` are left. Each
/// graph that had any keeps one, so it is an Error if `count` is too few for
/// that. A node takes its edges with it.
void trim_part(GraphStore& graphs, size_t part, int64_t count,
               const at::Generator& generator);

}  // namespace levin::detail
