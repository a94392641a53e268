#pragma once

#include <optional>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin::detail {

/// Fills a dense float32 tensor with Bernoulli draws, in memory order. Without
/// a generator it draws from LibTorch's global one.
LEVIN_API void fill_bernoulli(const at::Tensor& mask, double probability,
                              const std::optional<at::Generator>& generator);

/// Whether LibTorch's own kernel makes the same draws. Some builds draw from
/// another stream. There the tuned path keeps the stock kernel, so that a seed
/// gives the same masks with and without tuning.
LEVIN_API bool bernoulli_matches_stock();

}  // namespace levin::detail
