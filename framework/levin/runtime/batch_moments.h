// What a layer needs for trainer.sync_batchnorm. It is implemented in
// distributed/sync_batch_norm.cpp.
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

/// Whether this thread is in a step whose batch statistics span the ranks.
bool is_batch_shared();

/// The moments of the rows of all ranks together, with derivatives of any
/// order. Every rank that has data must call it.
Moments over_whole_batch(const Moments& own);

}  // namespace levin::detail
