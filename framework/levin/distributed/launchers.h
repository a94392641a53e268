// What torchrun, mpirun and srun tell a process through its environment.
#pragma once

#include <optional>

#include <levin/core/api.h>
#include <levin/distributed/rendezvous.h>

namespace levin::detail {

/// This process's rank, if a launcher has started it as one of several.
LEVIN_API std::optional<RankInfo> rank_from_launcher();

/// A text that is the same for two processes of a machine if they see the same
/// GPUs. `count` is how many this one sees.
std::string name_of_visible_gpus(int count);

}  // namespace levin::detail
