// What torchrun, mpirun and srun tell a process through its environment.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <levin/core/api.h>
#include <levin/distributed/rendezvous.h>

namespace levin::detail {

/// The seat that a launcher gave this process in a job of several, if one did.
LEVIN_API std::optional<Seat> seat_from_launcher();

/// An environment variable, unless it is unset or empty.
std::optional<std::string> variable(const char* name);

/// The same, as a whole number from `low` to `high`. Anything else is an Error.
std::optional<int> integer_variable(const char* name, int low, int high);

}  // namespace levin::detail
