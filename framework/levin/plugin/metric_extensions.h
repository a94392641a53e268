// Further interfaces that a Metric can offer through Plugin::extension. Built
// plugins depend on their virtual tables, so those can never change.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include <levin/core/tensor.h>

namespace levin {

/// A metric whose value follows from one tensor of each rank. At the end of an
/// epoch, Levin gathers the tensors of all such metrics together, and calls
/// compute_from() instead of Metric::compute(). A metric must offer this
/// interface on all ranks or on none.
class MergeableMetric {
 public:
  static constexpr std::string_view kId = "levin.mergeable_metric";

  /// This rank's state, on any device. Its shape may differ between the ranks,
  /// and it may be undefined on a rank that saw no data.
  virtual at::Tensor local_state() const = 0;

  /// The metric's value. `states` has each rank's local_state(), on the CPU and
  /// in rank order. They may be the metric's own tensors, so do not change
  /// them.
  virtual at::Tensor compute_from(std::span<const at::Tensor> states) const = 0;

 protected:
  ~MergeableMetric() = default;
};

/// A metric that must know how Step::mask has reshaped the output, for example
/// because one of its options is the number of a dimension.
class MaskAwareMetric {
 public:
  static constexpr std::string_view kId = "levin.mask_aware_metric";

  /// Runs before each update() or forward(). That many leading dimensions of
  /// the module's output have become the first one of the output that the
  /// metric is handed. `count` is 0 if the step has no mask.
  virtual void set_masked_dimensions(int64_t count) = 0;

 protected:
  ~MaskAwareMetric() = default;
};

}  // namespace levin
