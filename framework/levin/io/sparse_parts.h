#pragma once

#include <optional>

#include <ATen/core/Tensor.h>

namespace levin::detail {

/// A sparse tensor as a file stores it.
struct SparseParts {
  at::Layout layout;
  at::IntArrayRef size;
  at::Tensor indices;
  at::Tensor values;

  /// Every layout but COO has these.
  at::Tensor compressed_indices = {};

  /// Only COO has this, and a file may leave it out.
  std::optional<bool> is_coalesced = std::nullopt;
};

/// Throws a c10::Error if the parts do not make a valid tensor.
at::Tensor checked_sparse_tensor(const SparseParts& parts);

}  // namespace levin::detail
