#pragma once

#include <ATen/ops/where.h>

#include <levin/core/tensor.h>

namespace levin::detail {

/// Row i of the result is old[from[i]], or fresh[i] where from[i] is -1.
inline at::Tensor resized_rows(const at::Tensor& old, const at::Tensor& from,
                               const at::Tensor& fresh) {
  if (old.size(0) == 0) {
    return fresh;
  }
  const at::Tensor rows = from.to(fresh.device());
  at::DimVector column(fresh.dim(), 1);
  column[0] = rows.numel();
  return at::where(rows.lt(0).view(column), fresh,
                   old.to(fresh.options()).index_select(0, rows.clamp_min(0)));
}

/// Whether the two differ in nothing but their number of rows.
inline bool has_same_rows(const at::Tensor& one, const at::Tensor& other) {
  return one.dim() > 0 && other.dim() > 0 &&
         one.sizes().slice(1) == other.sizes().slice(1);
}

}  // namespace levin::detail
