#include <algorithm>
#include <bit>
#include <cstdint>

#include <levin/runtime/loops/all_finite.h>
#include <levin/runtime/loops/vectorised.h>

namespace levin::detail {

// NaN and infinity are the numbers whose exponent has all its bits set.
LEVIN_VECTORISED bool all_finite(std::span<const float> values) {
  constexpr uint32_t kExponent = 0x7F800000;
  uint32_t largest = 0;
  for (const float value : values) {
    largest = std::max(largest, std::bit_cast<uint32_t>(value) & kExponent);
  }
  return largest != kExponent;
}

}  // namespace levin::detail
