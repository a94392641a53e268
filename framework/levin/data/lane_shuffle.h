#pragma once

#include <cstdint>
#include <vector>

#include <levin/data/batch_sampler.h>

namespace levin::detail {

/// A shuffle that reads runs of consecutive samples.
///
/// The samples are cut into blocks, and the blocks are shuffled and dealt to
/// as many lanes as a batch has rows. Each batch takes one sample from each
/// lane, so its samples come from all over the data, and a rank reads only the
/// lanes of its slice. A lane is shuffled again within each window of batches.
class LaneShuffle {
 public:
  /// `window` is the number of batches that are read at once.
  LaneShuffle(int64_t samples, int64_t batch_size, int64_t window,
              const Pass& pass);

  /// The samples that a lane gives to `batches`, as runs.
  std::vector<Slice> runs(int64_t lane, Slice batches) const;

  /// For each of those samples in turn, the one of `batches` that gets it,
  /// counted from the first.
  at::Tensor places(int64_t lane, Slice batches) const;

 private:
  int64_t samples_;
  int64_t lanes_;
  int64_t block_size_;
  uint64_t seed_;

  /// The last block may be short. It stands at `slot_of_last_` of the order.
  at::Tensor block_order_;
  int64_t slot_of_last_;
};

}  // namespace levin::detail
