// What precision, recall, F1 and IoU share.
#pragma once

#include "classification_metric.h"

namespace metrics {

/// Float64 counts, with an element for each class.
struct ClassCounts {
  at::Tensor true_positives;

  /// How often the class was the label, and how often the prediction.
  at::Tensor labelled;
  at::Tensor predicted;
};

/// A per-class score that divides the true positives by chances(), and its
/// average over the classes.
class ClassScore : public ClassificationMetric {
 public:
  static levin::OptionTable option_table();

  explicit ClassScore(const levin::Options& options);

 protected:
  /// Returns the denominator of each class's score.
  virtual at::Tensor chances(const ClassCounts& counts) const = 0;

  /// Whether the predictions of the ignored class count in a micro average.
  virtual bool pools_ignored_class() const { return true; }

 private:
  /// Returns three rows of counts: true positives, labels and predictions.
  /// There is a column for each class, or only for class 1 in a binary task.
  at::Tensor sum_over(const Samples& samples) const final;
  at::Tensor finish(const at::Tensor& sum) const final;

  /// A copy of `values` with 0 in the ignored class's column, if it has one.
  at::Tensor without_ignored_class(const at::Tensor& values) const;

  std::string average_;
  double threshold_;
};

}  // namespace metrics
