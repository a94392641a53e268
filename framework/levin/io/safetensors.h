// The safetensors format: a length, a JSON header, then raw tensors.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include <levin/core/api.h>
#include <levin/core/state_dict.h>
#include <levin/support/file.h>

namespace levin::detail {

using Metadata = std::map<std::string, std::string>;

struct TensorFile {
  StateDict tensors;
  Metadata metadata;
};

/// Whether the tensor is dense, and of a type that the format has.
bool fits_safetensors(const at::Tensor& tensor);

/// Writes atomically, straight from the tensors' memory, and adds a checksum
/// of the whole file to the metadata.
LEVIN_API void write_safetensors(const std::filesystem::path& path,
                                 const TensorFile& contents);

/// The same, but the file only appears once the result is committed.
std::unique_ptr<AtomicFile> stage_safetensors(const std::filesystem::path& path,
                                              const TensorFile& contents);

/// The CRC-32 of a tensor's elements, in hexadecimal.
std::string checksum_of(const at::Tensor& tensor);

/// What to do with a file of Levin's that another program has written again
/// with other contents, but with the old checksum. Nothing can tell such an
/// edit from damage that came after it.
enum class EditedFile : uint8_t { kRefuse, kWarn };

/// Says whether a tensor's values are needed. If not, it is read as a meta
/// tensor, which has a shape and a type but takes no memory.
using TensorFilter = std::function<bool(std::string_view name, uint64_t bytes)>;

/// Checks the checksum, if the file has one. It also holds for a file that
/// another program has written again with the same contents.
LEVIN_API TensorFile read_safetensors(const std::filesystem::path& path,
                                      EditedFile edited = EditedFile::kRefuse,
                                      const TensorFilter& is_wanted = nullptr);

/// Reads only the metadata, so the tensors may be of types that are unknown
/// here.
LEVIN_API Metadata read_safetensors_metadata(const std::filesystem::path& path);

constexpr const char* kChecksumKey = "levin.crc32";

/// In a checkpoint, every tensor but the module's own has this in front.
constexpr std::string_view kStatePrefix = "levin/";

/// The same format in memory, without a checksum. `name` is for messages.
std::string to_safetensors_bytes(const StateDict& tensors);
StateDict from_safetensors_bytes(std::string_view bytes, std::string name);

}  // namespace levin::detail
