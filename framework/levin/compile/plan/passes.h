// What makes a recording faster to replay. Each pass leaves the bits of every
// result as they were.
#pragma once

#include <levin/compile/tape.h>

namespace levin::detail::compile {

/// Drops the operations whose results are not used, or are known already.
void drop_needless_operations(Tape& tape);

/// Replaces operations on the CPU with Kernels, where Levin has code for them.
/// Elementwise ones that follow each other become one loop.
void lower_to_kernels(Tape& tape);

/// Gives a place in the arena to the small buffers that only Kernels use.
/// Large ones come from the allocator, whose cache the eager steps fill anyway.
void lay_out_arena(Tape& tape);

}  // namespace levin::detail::compile
