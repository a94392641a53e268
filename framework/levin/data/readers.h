// Binary tensor files. A damaged file is an Error that names it.
#pragma once

#include <filesystem>

#include <levin/core/api.h>
#include <levin/core/batch.h>

namespace levin {

/// MNIST's format, plain or gzipped.
LEVIN_API at::Tensor read_idx(const std::filesystem::path& path);

/// NumPy's format, in either memory order and either byte order.
LEVIN_API at::Tensor read_npy(const std::filesystem::path& path);

/// Every array of a file from numpy.savez or numpy.savez_compressed, as a field
/// under its name.
LEVIN_API Batch read_npz(const std::filesystem::path& path);

/// Every tensor of a safetensors file, as a field under its name.
LEVIN_API Batch read_safetensors(const std::filesystem::path& path);

/// These read only a file's header. A tensor's memory is then the file itself,
/// which may be larger than the machine's memory. Changing the tensor does not
/// change the file, and the file must not be written to while it is in use.
LEVIN_API at::Tensor map_npy(const std::filesystem::path& path);
LEVIN_API Batch map_safetensors(const std::filesystem::path& path);

/// Writes each field under its name. The file appears whole or not at all.
LEVIN_API void write_safetensors(const std::filesystem::path& path,
                                 const Batch& tensors);

}  // namespace levin
