#pragma once

#include "classification.h"
#include "summed_metric.h"

namespace metrics {

/// A SummedMetric of class scores and their labels.
class ClassificationMetric : public SummedMetric {
 public:
  void* extension(std::string_view id) final {
    return id == levin::MaskAwareMetric::kId ? task_.mask_aware()
                                             : SummedMetric::extension(id);
  }

 protected:
  explicit ClassificationMetric(const levin::Options& options,
                                std::optional<Task> task = std::nullopt)
      : task_(options, task) {}

  virtual at::Tensor sum_over(const Samples& samples) const = 0;

  const Classification& task() const { return task_; }

 private:
  at::Tensor sum_of(const levin::Batch& data, const at::Tensor& output) final {
    return sum_over(task_.samples(data, output));
  }
  void report_bad_input() const final { task_.report_bad_input(); }
  void forget_bad_input() const final { task_.forget_bad_input(); }

  Classification task_;
};

}  // namespace metrics
