// Environment variables.
#pragma once

#include <optional>
#include <string>

namespace levin::detail {

/// A variable's value, unless it is unset or empty.
std::optional<std::string> env_variable(const char* name);

/// The same, as a whole number from `low` to `high`. Anything else is an Error.
std::optional<int> integer_env_variable(const char* name, int low, int high);

}  // namespace levin::detail
