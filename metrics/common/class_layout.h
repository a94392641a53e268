#pragma once

#include <string>

#include <levin/plugin/metric_extensions.h>

#include "samples.h"

namespace metrics {

enum class Task : uint8_t { kMulticlass, kBinary, kMultilabel };

/// Pairs an output's scores with their labels. It looks at shapes alone.
class ClassLayout final : public levin::MaskAwareMetric {
 public:
  /// `class_dim` is a dimension of the output as the module returns it, and
  /// `field` names the target in errors.
  ClassLayout(Task task, int64_t class_dim, std::string field);

  void set_masked_dimensions(int64_t count) override { masked_ = count; }

  Task task() const { return task_; }

  /// The labels keep the target's type, and are not checked.
  Samples arrange(const at::Tensor& output, const at::Tensor& target) const;

 private:
  Samples as_multiclass(const at::Tensor& output,
                        const at::Tensor& target) const;
  Samples as_binary(const at::Tensor& output, const at::Tensor& target) const;
  Samples as_multilabel(const at::Tensor& output,
                        const at::Tensor& target) const;

  /// Where the classes are, now that Step::mask has been applied.
  int64_t class_dim_of(const at::Tensor& output) const;

  [[noreturn]] void refuse(const at::Tensor& output, const at::Tensor& target,
                           std::string_view expected) const;

  Task task_;
  int64_t class_dim_;
  std::string field_;
  int64_t masked_ = 0;
};

}  // namespace metrics
