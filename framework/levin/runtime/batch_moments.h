// Which rows a batch norm takes its statistics from. The part for several ranks
// is implemented in distributed/sync_batch_norm.cpp.
#pragma once

#include <levin/core/tensor.h>

namespace levin::detail {

/// The statistics of some rows, for each channel. All have one type.
struct Moments {
  at::Tensor count;  // a scalar
  at::Tensor mean;

  /// The sum of the squared distances from the mean.
  at::Tensor squares;
};

/// The mask of this thread's newest BatchNormMask. It is undefined without one.
inline at::Tensor& batch_norm_mask() {
  thread_local at::Tensor mask;
  return mask;
}

/// Whether this thread is in a step whose batch statistics span the ranks.
bool is_batch_shared();

/// The moments of the rows of all ranks together, with derivatives of any
/// order. Every rank that has data must call it.
Moments over_whole_batch(const Moments& own);

}  // namespace levin::detail
