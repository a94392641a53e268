// The safetensors format: a length, a JSON header, then raw tensors.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/group.h>
#include <levin/core/state_dict.h>

namespace levin::detail {

using Metadata = std::map<std::string, std::string>;

struct TensorFile {
  StateDict tensors;
  Metadata metadata;
};

/// Writes atomically, straight from the tensors' memory, and adds a checksum
/// of the whole file to the metadata.
LEVIN_API void write_safetensors(const std::filesystem::path& path,
                                 const TensorFile& contents);

/// Checks the checksum, if the file has one.
LEVIN_API TensorFile read_safetensors(const std::filesystem::path& path);

/// Looks at nothing else, so the tensors may be of a kind that is unknown here.
LEVIN_API Metadata read_safetensors_metadata(const std::filesystem::path& path);

constexpr const char* kChecksumKey = "levin.crc32";

/// Every rank's state, in rank order. Between ranks it travels in this format.
std::vector<StateDict> gather_state(const Group& group, const StateDict& own);

}  // namespace levin::detail
