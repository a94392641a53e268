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

/// One of `parts` shares of `count` items. If they do not divide evenly, the
/// first shares have one extra each, so nothing is repeated or dropped.
Slice share_of(int64_t count, int64_t part, int64_t parts);

/// A rank's share.
LEVIN_API Slice slice_for_rank(int64_t count, const Pass& pass);

/// A rank's share of one batch, as positions among all `samples`.
Slice slice_of_batch(int64_t samples, int64_t batch_size, int64_t batch,
                     const Pass& pass);

/// Returns the number of batches in a pass. Throws if batch_size is below 1.
LEVIN_API int64_t count_batches(int64_t samples, const LoaderOptions& options);

/// For Loader::describe_order().
std::string order_of(int64_t samples, const LoaderOptions& options);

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
