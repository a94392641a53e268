// Other orders than a plain shuffle, for a loader's `sampler` option.
#pragma once

#include <cstdint>
#include <optional>

#include <levin/core/api.h>
#include <levin/data/loader.h>

namespace levin {

struct WeightedSamplerOptions {
  /// The length of an epoch. The default is the number of weights.
  std::optional<int64_t> num_samples{};
  bool replacement = true;
};

/// Draws each sample in proportion to its weight, as PyTorch's
/// WeightedRandomSampler does.
LEVIN_API Sampler weighted_sampler(const at::Tensor& weights,
                                   const WeightedSamplerOptions& options = {});

/// Weights under which every class among the labels is drawn equally often.
LEVIN_API at::Tensor balanced_weights(const at::Tensor& labels);

/// Puts samples of similar lengths into the same batch, so that there is little
/// to pad. It shuffles, sorts each `bucket_batches` batches by length, and then
/// shuffles the batches. Every sample comes once.
LEVIN_API Sampler bucket_sampler(const at::Tensor& lengths,
                                 int64_t bucket_batches = 50);

}  // namespace levin
