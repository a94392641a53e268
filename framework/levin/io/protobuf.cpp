#include <levin/io/protobuf.h>

namespace levin::detail {
namespace {

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) {
    bytes += static_cast<char>(value | 0x80);
  }
  return bytes + static_cast<char>(value);
}

}  // namespace

std::string integer_field(uint64_t field, int64_t value) {
  return varint(field << 3) + varint(static_cast<uint64_t>(value));
}

std::string double_field(uint64_t field, double value) {
  return varint((field << 3) | 1) + raw_bytes(value);
}

std::string float_field(uint64_t field, double value) {
  return varint((field << 3) | 5) + raw_bytes(static_cast<float>(value));
}

std::string bytes_field(uint64_t field, std::string_view bytes) {
  return varint((field << 3) | 2) + varint(bytes.size()) + std::string(bytes);
}

}  // namespace levin::detail
