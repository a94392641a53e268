// How the classification metrics read an output and its labels.
#pragma once

#include <optional>
#include <string>

#include "class_layout.h"
#include "sticky_flag.h"

namespace metrics {

class Classification {
 public:
  /// Without a `task`, it reads the option of that name.
  explicit Classification(const levin::Options& options,
                          std::optional<Task> task = std::nullopt);

  bool takes_probs() const { return takes_probs_; }
  bool is_multilabel() const { return layout_.task() == Task::kMultilabel; }
  std::optional<int64_t> ignored() const { return ignored_; }

  /// For the metric to hand out through Plugin::extension.
  levin::MaskAwareMetric* mask_aware() { return &layout_; }

  /// The labels are int64, and all of them are valid.
  Samples samples(const levin::Batch& data, const at::Tensor& output);

  /// Throws, once, if samples() has met a value that it could not read.
  void report_bad_input() const;
  void forget_bad_input() const;

  /// The prediction for each label. `threshold` is a probability.
  at::Tensor predictions(const Samples& samples, double threshold) const;

  static double read_threshold(const levin::Options& options);

  static constexpr levin::OptionInfo kThreshold = {
      "threshold", "number", "0.5",
      "In a binary or multi-label task, the probability above which a score "
      "means 1."};

  static constexpr levin::OptionInfo kTask = {
      "task", "string", R"("multiclass")",
      "multiclass, binary or multilabel. A multiclass task with one score for "
      "a sample is binary."};

  /// Returns an option table with the shared options, followed by `own`.
  static levin::OptionTable with(const levin::OptionTable& own);

 private:
  Samples checked_now(const Samples& given) const;
  Samples checked_later(const Samples& given) const;
  void check_labels(const Samples& samples) const;

  std::string field_;
  bool takes_probs_;
  std::optional<int64_t> ignored_;
  ClassLayout layout_;

  StickyFlag has_bad_label_;
  StickyFlag has_bad_probability_;
};

}  // namespace metrics
