// Training on processes that the host program has connected itself:
//
//   levin::Trainer trainer(config, {}, levin::from_c10d(process_group));
//
// Levin uses the group's own connections and timeout. When a run fails it
// closes them, so that no rank is left waiting.
#pragma once

#include <c10/util/intrusive_ptr.h>

#include <levin/core/api.h>
#include <levin/core/group.h>

namespace c10d {
class Backend;
class ProcessGroup;
class Store;
}  // namespace c10d

namespace levin {

/// The group needs a back end for CPU tensors, as "cpu:gloo,cuda:nccl" has.
LEVIN_API Group from_c10d(const c10::intrusive_ptr<c10d::ProcessGroup>& group);

/// The same for a bare back end. Subgroups meet in `store`, which may be null
/// if none is needed.
LEVIN_API Group from_c10d(const c10::intrusive_ptr<c10d::Backend>& backend,
                          const c10::intrusive_ptr<c10d::Store>& store);

}  // namespace levin
