#include <algorithm>

#include <ATen/ops/empty.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/io/raw_array.h>

namespace levin::detail {

void check_array_fits(const std::filesystem::path& file,
                      const std::vector<int64_t>& shape, at::ScalarType type,
                      uint64_t most_bytes) {
  // The size is computed as a double to avoid integer overflow. A length of
  // zero counts as one, since even an empty array's strides must fit in an
  // int64.
  auto extent = static_cast<double>(c10::elementSize(type));
  for (const int64_t length : shape) {
    extent *= static_cast<double>(std::max<int64_t>(length, 1));
  }
  const bool is_empty = std::ranges::count(shape, 0) > 0;
  if (extent > (is_empty ? 1e18 : static_cast<double>(most_bytes))) {
    throw Error(fmt::format(
        "{}: is truncated or damaged: its header promises the shape [{}], "
        "which is more than the file holds",
        file.string(), fmt::join(shape, ", ")));
  }
}

at::Tensor allocate_array(const std::filesystem::path& file,
                          const std::vector<int64_t>& shape,
                          at::ScalarType type) {
  try {
    return at::empty(shape, type);
  } catch (const c10::Error&) {
    throw Error(fmt::format("{}: there is not enough memory for its {}[{}]",
                            file.string(), type_name(type),
                            fmt::join(shape, ", ")));
  }
}

at::Tensor into_native_form(at::Tensor array, bool is_big_endian) {
  if (is_big_endian) {
    swap_byte_order(array);
  }
  // Any byte but 0 and 1 in a bool is undefined behaviour.
  if (array.scalar_type() == at::kBool) {
    array.view(at::kByte).clamp_max_(1);
  }
  return array;
}

std::vector<int64_t> reversed(at::IntArrayRef shape) {
  return {shape.rbegin(), shape.rend()};
}

at::Tensor from_fortran_order(const at::Tensor& with_reversed_shape) {
  return with_reversed_shape.as_strided(
      reversed(with_reversed_shape.sizes()),
      reversed(with_reversed_shape.strides()));
}

void swap_byte_order(const at::Tensor& array) {
  const size_t width = array.itemsize() / (array.is_complex() ? 2 : 1);
  auto* bytes = static_cast<char*>(array.data_ptr());
  for (size_t at = 0; width > 1 && at < array.nbytes(); at += width) {
    std::reverse(bytes + at, bytes + at + width);
  }
}

}  // namespace levin::detail
