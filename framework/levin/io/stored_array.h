// An array that stays in its file, and is mapped or read in parts.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <levin/core/tensor.h>
#include <levin/support/file.h>

namespace levin::detail {

/// Where an array lies, and in which form.
struct StoredArray {
  fs::path path;

  /// Its name within the file. That of an NPY file has none.
  std::string name{};

  uint64_t offset = 0;
  std::vector<int64_t> shape;
  at::ScalarType type = at::kFloat;
  bool is_big_endian = false;
  bool is_fortran = false;

  /// The file and the name, for messages.
  std::string place() const;

  /// The size of one entry along the first dimension.
  int64_t row_bytes() const;
};

/// Each reads only headers, and checks that the file holds what they promise.
StoredArray stored_in_npy(const fs::path& path);
std::vector<StoredArray> stored_in_npz(const fs::path& path,
                                       const std::string& only = "");
std::vector<StoredArray> stored_in_safetensors(const fs::path& path);

/// A tensor whose memory is the file.
at::Tensor map_array(const StoredArray& array);

/// Fills `rows`, which is contiguous, from the row `first` on.
void read_rows(const File& file, const StoredArray& array, int64_t first,
               const at::Tensor& rows);

}  // namespace levin::detail
