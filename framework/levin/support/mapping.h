// Tensors whose memory is a file.
#pragma once

#include <levin/core/tensor.h>
#include <levin/support/file.h>

namespace levin::detail {

/// A contiguous tensor on the file's bytes from `offset` on. It may outlive
/// `file`. A write to it changes only this process's copy of the page.
at::Tensor map_tensor(const File& file, uint64_t offset, at::IntArrayRef shape,
                      at::ScalarType type);

/// Whether it is such a tensor, or a view of one.
bool is_mapped(const at::Tensor& tensor);

}  // namespace levin::detail
