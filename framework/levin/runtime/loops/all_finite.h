#pragma once

#include <span>

namespace levin::detail {

bool all_finite(std::span<const float> values);

}  // namespace levin::detail
