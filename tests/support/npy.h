#pragma once

#include "support/testing.h"

namespace testing {

/// The bytes of an NPY file, as NumPy's description of the format gives them.
/// `descr` must be that of the tensor's type.
inline std::string npy_bytes(const Tensor& array, std::string_view descr,
                             bool is_fortran = false) {
  std::string header =
      c10::str("{'descr': '", descr,
               "', 'fortran_order': ", is_fortran ? "True" : "False",
               ", 'shape': (", c10::Join(", ", array.sizes()), ",), }");
  header.resize(117, ' ');

  std::vector<int64_t> order(array.dim());
  std::iota(order.rbegin(), order.rend(), 0);
  const Tensor data = (is_fortran ? array.permute(order) : array).contiguous();
  return std::string("\x93NUMPY\x01\x00\x76\x00", 10) + header + "\n" +
         std::string(static_cast<const char*>(data.const_data_ptr()),
                     data.nbytes());
}

}  // namespace testing
