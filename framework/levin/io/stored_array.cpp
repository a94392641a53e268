#include <numeric>

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/io/raw_array.h>
#include <levin/io/stored_array.h>
#include <levin/support/mapping.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

/// The file has one column after the other, so each needs a read of its own.
void read_columns(const File& file, const StoredArray& array, int64_t first,
                  const at::Tensor& rows) {
  const at::Tensor columns =
      at::empty(reversed(rows.sizes()), rows.scalar_type());
  const size_t width = rows.itemsize();
  const size_t length = rows.size(0) * width;
  auto* into = static_cast<char*>(columns.data_ptr());
  for (size_t column = 0; column * length < columns.nbytes(); ++column) {
    file.read_at(array.offset + (((column * array.shape[0]) + first) * width),
                 into + (column * length), length);
  }
  rows.copy_(
      from_fortran_order(into_native_form(columns, array.is_big_endian)));
}

}  // namespace

std::string StoredArray::place() const {
  return name.empty() ? path.string()
                      : fmt::format("{}: {}", path.string(), abridged(name));
}

int64_t StoredArray::row_bytes() const {
  return std::accumulate(shape.begin() + 1, shape.end(),
                         static_cast<int64_t>(c10::elementSize(type)),
                         std::multiplies());
}

at::Tensor map_array(const StoredArray& array) {
  const size_t width = c10::elementSize(array.type);
  if ((array.is_big_endian && width > 1) || array.offset % width != 0) {
    throw Error(fmt::format(
        "{}: cannot be mapped, because its numbers are {}. Read the file "
        "whole, or in shards",
        array.place(), array.is_big_endian ? "big-endian" : "not aligned"));
  }

  const File file(array.path, File::Mode::kRead);
  if (array.is_fortran) {
    return from_fortran_order(
        map_tensor(file, array.offset, reversed(array.shape), array.type));
  }
  return map_tensor(file, array.offset, array.shape, array.type);
}

void read_rows(const File& file, const StoredArray& array, int64_t first,
               const at::Tensor& rows) {
  if (array.is_fortran) {
    read_columns(file, array, first, rows);
    return;
  }
  file.read_at(array.offset + (first * array.row_bytes()), rows.data_ptr(),
               rows.nbytes());
  into_native_form(rows, array.is_big_endian);
}

}  // namespace levin::detail
