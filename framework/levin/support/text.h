// Small pieces of error messages and names.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <levin/core/api.h>

namespace levin::detail {

using Names = std::vector<std::string>;

/// `"a", "b", "c"`, cut short if there are many, or `none`.
LEVIN_API std::string quoted_list(const Names& names);

/// ` Did you mean "x"?` if one of the names is close, else nothing.
LEVIN_API std::string did_you_mean(std::string_view wrong, const Names& names);

/// A message for a name that is not among `names`, which it lists.
LEVIN_API std::string no_such(std::string_view what, std::string_view wrong,
                              const Names& names);

/// The text as a message can show it: cut short, and with control characters
/// spelled out.
std::string abridged(std::string_view text);

LEVIN_API std::string lowercase(std::string_view text);

std::string_view trimmed(std::string_view text);

}  // namespace levin::detail
