#pragma once

#include <memory>

#include <levin/core/tensor.h>

namespace torch::nn {
class Module;
}

namespace levin::detail {

/// While it lives, torch::batch_norm on this thread takes its statistics over
/// the current SharedBatch. Without one, it does nothing.
///
/// It belongs inside a step that may be recorded, since a replay repeats the
/// sums over the ranks by itself.
class SyncBatchNorm {
 public:
  explicit SyncBatchNorm(torch::nn::Module& module);
  SyncBatchNorm(const SyncBatchNorm&) = delete;
  SyncBatchNorm& operator=(const SyncBatchNorm&) = delete;
  ~SyncBatchNorm();

  struct Data;

 private:
  std::unique_ptr<Data> data_;
};

/// A loss of 0 that depends on the batch statistics of the latest forward pass,
/// or nothing if there are none. A rank whose own loss has no weight runs
/// backward from it, since its rows have a part in the losses of the others.
at::Tensor loss_for_other_ranks();

/// Throws unless the other ranks have ended their forward pass too. Where
/// `may_be_alone`, they may be waiting for this rank in another collective.
void end_shared_forward(bool may_be_alone);
void end_shared_backward();

/// Throws if another rank is in a batch norm, where it would wait for this one
/// while this one waits for its gradients.
void begin_plugins_own_step();

}  // namespace levin::detail
