// What torchrun, mpirun and srun tell a process through its environment.
#pragma once

#include <optional>

#include <levin/core/api.h>
#include <levin/distributed/rendezvous.h>

namespace levin::detail {

/// The info that a launcher gave this process in a job of several, if one did.
LEVIN_API std::optional<RankInfo> rank_from_launcher();

}  // namespace levin::detail
