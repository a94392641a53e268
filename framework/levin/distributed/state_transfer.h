// Collectives on many tensors at once.
#pragma once

#include <vector>

#include <levin/core/group.h>
#include <levin/core/state_dict.h>

namespace levin::detail {

/// Every rank's state, in rank order.
std::vector<StateDict> gather_state(const Group& group, const StateDict& own);

/// Gives every rank the values that `root` holds.
void broadcast_all(const Group& group, const NamedTensors& tensors,
                   int root = 0);

}  // namespace levin::detail
