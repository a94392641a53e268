// The one operation behind gathering, scattering and summing over edges.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <levin/core/tensor.h>

namespace levin::detail {

/// Returns a tensor of `rows` rows, made by adding values[from[i]] to row to[i]
/// for each i. One of the two indices may be undefined, which means 0, 1, 2...
at::Tensor sum_rows(const at::Tensor& values, const at::Tensor& from,
                    const at::Tensor& to, int64_t rows);

using IndexComplaint =
    std::function<std::string(int64_t position, int64_t entry)>;

/// Throws for the first entry of an int64 vector that is outside [0, bound).
/// Only CPU tensors are checked, to avoid waiting for a device. A compiled step
/// keeps `complain`, so that must own what it uses.
void check_indices(const at::Tensor& index, int64_t bound,
                   const IndexComplaint& complain);

}  // namespace levin::detail
