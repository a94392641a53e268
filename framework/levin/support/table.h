#pragma once

#include <string>
#include <vector>

#include <levin/core/api.h>

namespace levin::detail {

using TableRows = std::vector<std::vector<std::string>>;

/// Lines up the cells. The columns from `first_number` on are aligned right.
LEVIN_API std::string format_table(const TableRows& rows, size_t first_number);

}  // namespace levin::detail
