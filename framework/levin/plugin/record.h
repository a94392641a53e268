// The stamp that LEVIN_PLUGIN leaves in a library. The host reads it from the
// file, and so can list or refuse a plugin without running any of its code.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include <torch/version.h>

#include <levin/plugin/behaviours.h>

#define LEVIN_RECORD_SECTION ".levin_plugins"

namespace levin::detail {

/// A plugin loads if its major number is the host's and its minor is no higher.
/// The minor goes up when the host gains something that plugins can call.
constexpr uint32_t kInterfaceMajor = 1;
constexpr uint32_t kInterfaceMinor = 2;

/// These differ in the layout of std::string and the containers.
constexpr std::string_view kCxxLibrary =
#ifdef _LIBCPP_VERSION
    "libc++";
#elif defined(_GLIBCXX_DEBUG)
    "libstdc++ (debug mode)";
#elif _GLIBCXX_USE_CXX11_ABI
    "libstdc++ (C++11 ABI)";
#else
    "libstdc++ (old ABI)";
#endif

constexpr std::string_view kRecordMark = "LEVINPLG";

/// Frozen. It holds no pointers, so it reads the same in a file as in memory.
struct alignas(64) Record {
  std::array<char, 8> mark;
  uint32_t interface_major;
  uint32_t interface_minor;
  std::array<uint32_t, 3> torch_version;
  uint32_t kind;
  std::array<char, 32> cxx_library;
  std::array<char, 64> name;
  std::array<char, 128> entry_symbol;
};
static_assert(sizeof(Record) == 256);

constexpr bool is_plugin_name(std::string_view name) {
  const auto is_allowed = [](char letter) {
    return (letter >= 'a' && letter <= 'z') ||
           (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || letter == '_';
  };
  return !name.empty() && name.size() < sizeof(Record::name) &&
         std::ranges::all_of(name, is_allowed);
}

consteval Record make_record(PluginKind kind, std::string_view name,
                             std::string_view entry_symbol) {
  Record record{};
  record.interface_major = kInterfaceMajor;
  record.interface_minor = kInterfaceMinor;
  record.torch_version = {TORCH_VERSION_MAJOR, TORCH_VERSION_MINOR,
                          TORCH_VERSION_PATCH};
  record.kind = static_cast<uint32_t>(kind);

  const auto write = [](std::string_view text, auto& field) {
    for (size_t i = 0; i < text.size(); ++i) {
      field.at(i) = text[i];
    }
  };
  write(kRecordMark, record.mark);
  write(kCxxLibrary, record.cxx_library);
  write(name, record.name);
  write(entry_symbol, record.entry_symbol);
  return record;
}

}  // namespace levin::detail
