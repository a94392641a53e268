// Protobuf's wire format. Levin writes only a few messages, so it spells them
// out, which spares users a protobuf that must match LibTorch's.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace levin::detail {

template <typename T>
std::string raw_bytes(T value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
  return {bytes.begin(), bytes.end()};
}

std::string integer_field(uint64_t field, int64_t value);
std::string double_field(uint64_t field, double value);
std::string float_field(uint64_t field, double value);

/// A string, a packed list or a message.
std::string bytes_field(uint64_t field, std::string_view bytes);

}  // namespace levin::detail
