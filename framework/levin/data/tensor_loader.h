#pragma once

#include <cstdint>
#include <vector>

#include <levin/core/api.h>
#include <levin/data/loader.h>

namespace levin {

/// Batches from tensors in memory, whose first dimension counts the samples.
/// A batch costs one gather per field.
class LEVIN_API TensorLoader : public Loader {
 public:
  explicit TensorLoader(Batch fields, LoaderOptions options = {});

  NextBatch open(const Pass& pass) const override;
  std::optional<int64_t> size() const override;
  std::optional<int64_t> batch_size() const override;

 private:
  Batch fields_;
  LoaderOptions options_;
  int64_t samples_;
  int64_t batch_count_;
};

/// Deals the numbers from 0 to count - 1 into random, disjoint parts. The
/// fractions sum to 1, and the same seed gives the same parts.
LEVIN_API std::vector<at::Tensor> random_split(
    int64_t count, const std::vector<double>& fractions, uint64_t seed);

/// The same for the samples of a set of fields.
LEVIN_API std::vector<Batch> random_split(const Batch& fields,
                                          const std::vector<double>& fractions,
                                          uint64_t seed);

}  // namespace levin
