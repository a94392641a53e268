#pragma once

#include <future>

#include <levin/io/safetensors.h>
#include <levin/train/checkpoint/monitor.h>

namespace levin::detail {

/// Carries out a SavePlan, at once or on a thread. Either way the files appear
/// whole, in the order of the calls, and before any old one is deleted.
class CheckpointWriter {
 public:
  /// If the plan may lag, it returns once `contents` is free to change.
  void write(const SavePlan& plan, TensorFile contents);

  /// Waits until all is on the disk, and throws what the thread has thrown.
  void finish();

  /// The same, but only if there is nothing to wait for.
  void finish_if_done();

 private:
  std::future<void> under_way_;  // its destructor waits
};

}  // namespace levin::detail
