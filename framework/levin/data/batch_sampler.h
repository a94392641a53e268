#pragma once

#include <cstdint>

#include <levin/core/api.h>
#include <levin/data/loader.h>

namespace levin::detail {

/// A run of consecutive items.
struct Slice {
  int64_t start;
  int64_t length;
};

/// A rank's share of `count` items. If they do not divide evenly, the first
/// ranks take one extra each, so nothing is repeated or dropped.
LEVIN_API Slice slice_for_rank(int64_t count, const Pass& pass);

/// Returns the number of batches in a pass. Throws if batch_size is below 1.
LEVIN_API int64_t count_batches(int64_t samples, const LoaderOptions& options);

/// Says which samples a rank takes for each batch of a pass.
class LEVIN_API BatchSampler {
 public:
  BatchSampler(int64_t samples, const LoaderOptions& options, const Pass& pass);

  int64_t batch_count() const { return batch_count_; }

  /// Makes indices() lie on a device, with one copy for the whole pass.
  void move_to(at::Device device);

  /// An int64 tensor of sample numbers.
  at::Tensor indices(int64_t batch) const;

 private:
  int64_t batch_count_;
  int64_t batch_size_;
  Pass pass_;
  at::Tensor order_;
};

}  // namespace levin::detail
