// Fields whose first dimension counts the samples.
#pragma once

#include <cstdint>
#include <string_view>

#include <levin/core/batch.h>

namespace levin::detail {

/// The length that all fields must share. An Error starts with `caller`.
int64_t count_samples(const Batch& data, std::string_view caller);

Batch gather_samples(const Batch& data, const at::Tensor& indices);

}  // namespace levin::detail
