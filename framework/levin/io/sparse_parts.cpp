#include <ATen/ops/_sparse_compressed_tensor_unsafe.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/_validate_sparse_compressed_tensor_args.h>
#include <ATen/ops/_validate_sparse_coo_tensor_args.h>

#include <levin/io/sparse_parts.h>

namespace levin::detail {

// LibTorch trusts the indices unless it is asked to check them.
at::Tensor checked_sparse_tensor(const SparseParts& parts) {
  const auto& [layout, size, indices, values, compressed, is_coalesced] = parts;
  const auto options = values.options().layout(layout);

  if (layout == at::kSparse) {
    at::_validate_sparse_coo_tensor_args(indices, values, size, is_coalesced);
    return at::_sparse_coo_tensor_unsafe(indices, values, size, options,
                                         is_coalesced);
  }

  at::_validate_sparse_compressed_tensor_args(compressed, indices, values, size,
                                              layout);
  return at::_sparse_compressed_tensor_unsafe(compressed, indices, values, size,
                                              options);
}

}  // namespace levin::detail
