// The one operation behind gathering, scattering and summing over edges.
#pragma once

#include <cstdint>
#include <optional>

#include <levin/core/tensor.h>

namespace levin::detail {

/// Returns a tensor of `rows` rows, made by adding values[from[i]] to row to[i]
/// for each i. One of the two indices may be undefined, which means 0, 1, 2...
at::Tensor sum_rows(const at::Tensor& values, const at::Tensor& from,
                    const at::Tensor& to, int64_t rows);

/// Returns the position of the first entry of an int64 vector that is outside
/// [0, bound). Only CPU tensors are checked, to avoid waiting for a device.
std::optional<int64_t> first_outside(const at::Tensor& index, int64_t bound);

}  // namespace levin::detail
