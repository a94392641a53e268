// Fields whose first dimension counts the samples.
#pragma once

#include <cstdint>
#include <string_view>

#include <levin/core/batch.h>

namespace levin::detail {

/// Returns the number of rows, and throws unless all fields have that many. The
/// error message starts with `caller`.
int64_t count_samples(const Batch& data, std::string_view caller);

Batch gather_samples(const Batch& data, const at::Tensor& indices);

}  // namespace levin::detail
