// The global_average_loss plugin, for calls from a hand-written loop:
//
//   auto metric =
//       registry.create<levin::GlobalAverageLoss>("global_average_loss");
//
// Nothing needs to link the plugin.
#pragma once

#include <cstdint>

#include <levin/plugin.h>

namespace levin {

class LEVIN_API GlobalAverageLoss : public Metric {
 public:
  using Metric::compute;
  using Metric::forward;
  using Metric::update;

  /// `loss` is the mean over `count` measurements, or their sum if the option
  /// take_avg_loss is false.
  virtual void update(const at::Tensor& loss, int64_t count) = 0;

  /// Calls update(), and returns the average of this batch alone. With the
  /// option dist_sync_on_step it averages over all ranks, and every rank must
  /// call it.
  virtual at::Tensor forward(const at::Tensor& loss, int64_t count) = 0;

  /// The float64 average over all ranks' measurements, or NaN if there are
  /// none. Every rank of the group must call it.
  virtual at::Tensor compute() = 0;

  /// Averages over the ranks of `group` only.
  virtual void set_process_group(const Group& group) = 0;
};

}  // namespace levin
