#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include <levin/core/options.h>

namespace levin::detail {

/// The row of a table whose `name` is the value under `key`. The first row is
/// the default, and any other value is an Error that lists the names.
template <typename Table>
const auto& choose_row(const Options& options, std::string_view key,
                       const Table& table) {
  std::vector<std::string> names;
  names.reserve(table.size());
  for (const auto& row : table) {
    names.emplace_back(row.name);
  }
  const auto chosen = std::ranges::find(names, options.choice(key, names));
  return table[chosen - names.begin()];
}

}  // namespace levin::detail
