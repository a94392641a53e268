#pragma once

#include <optional>

#include <levin/core/tensor.h>

namespace levin::detail {

/// The matrix base + scale * up down, or its transpose.
struct Adapter {
  at::Tensor base;
  at::Tensor down;  // [rank, inputs]
  at::Tensor up;    // [outputs, rank]
  double scale;

  /// Whether each of these is [inputs, outputs], unlike a Linear's weight.
  bool is_base_transposed;
  bool is_transposed;

  /// The two terms, each with the shape of the sum.
  at::Tensor base_term() const;
  at::Tensor update() const;
};

/// A tensor that stands for the adapter's matrix, and has no memory. A layer's
/// forward() is not virtual, so this is how it comes to compute with an
/// adapter.
///
/// A product with it takes the cheap way through the two small factors. Any
/// other operator is handed the sum, as it is at that moment.
at::Tensor make_adapted_weight(const Adapter& adapter);

/// Null for an ordinary tensor.
const Adapter* adapter_of(const at::Tensor& tensor);

}  // namespace levin::detail
