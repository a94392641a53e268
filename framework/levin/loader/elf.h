#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace levin::detail {

/// The contents of a section, or nothing if the library has no such section.
///
/// Throws unless the file is a complete shared library for this machine. dlopen
/// does not check that, and crashes with SIGBUS on a truncated file.
std::string read_library_section(const std::filesystem::path& path,
                                 std::string_view section);

}  // namespace levin::detail
