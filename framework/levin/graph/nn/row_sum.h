// The one operation behind gathering, scattering and summing over edges.
#pragma once

#include <cstdint>
#include <optional>

#include <levin/core/tensor.h>

namespace levin::detail {

/// `rows` rows, where result[to[i]] is the sum of values[from[i]] over all such
/// i. One of the two indices may be undefined, and then counts from 0.
at::Tensor sum_rows(const at::Tensor& values, const at::Tensor& from,
                    const at::Tensor& to, int64_t rows);

/// The place of the first entry of an int64 vector that is outside [0, bound).
/// It looks only on the CPU, so as never to wait for a device.
std::optional<int64_t> first_outside(const at::Tensor& index, int64_t bound);

}  // namespace levin::detail
