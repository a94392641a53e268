// What the readers of raw arrays share.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include <levin/core/tensor.h>

namespace levin::detail {

/// Deflate shrinks no data by more than this factor.
constexpr uint64_t kBestCompression = 1032;

/// Throws if the array would take more than `most_bytes`, which is how a
/// damaged header is refused before anything is allocated.
void check_array_fits(const std::filesystem::path& file,
                      const std::vector<int64_t>& shape, at::ScalarType type,
                      uint64_t most_bytes);

/// Like at::empty, but a lack of memory is an Error that names the file.
at::Tensor allocate_array(const std::filesystem::path& file,
                          const std::vector<int64_t>& shape,
                          at::ScalarType type);

/// Makes the bytes of a contiguous array valid numbers of this machine, in
/// place.
at::Tensor into_native_form(at::Tensor array, bool is_big_endian);

/// Fortran's order is C's with the dimensions reversed.
std::vector<int64_t> reversed(at::IntArrayRef shape);
at::Tensor from_fortran_order(const at::Tensor& with_reversed_shape);

/// Converts big-endian elements to this machine's byte order, in place.
void swap_byte_order(const at::Tensor& array);

}  // namespace levin::detail
