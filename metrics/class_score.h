// What precision, recall and F1 share.
#pragma once

#include <ATen/ops/stack.h>

#include "classification_metric.h"

namespace metrics {

/// A per-class score that divides the true positives by chances(), and its
/// average over the classes.
class ClassScore : public ClassificationMetric {
 public:
  static levin::OptionTable option_table() {
    return Classification::with(
        {{"average", "string", R"("macro")",
          "macro, micro, weighted, or none for a value for each class. A "
          "binary task gives class 1's."},
         Classification::kThreshold});
  }

  explicit ClassScore(const levin::Options& options)
      : ClassificationMetric(options),
        average_(
            options.choice("average", {"macro", "micro", "weighted", "none"})),
        threshold_(Classification::read_threshold(options)) {}

 protected:
  /// Returns the denominator of each class's score, given how often the class
  /// was the label and how often it was the prediction.
  virtual at::Tensor chances(const at::Tensor& labelled,
                             const at::Tensor& predicted) const = 0;

  /// Returns three rows of counts: true positives, labels and predictions.
  /// There is a column for each class, or only for class 1 in a binary task.
  at::Tensor sum_over(const Samples& samples) const final {
    const auto predictions = task().predictions(samples, threshold_);
    const int64_t classes = samples.classes();

    // The wrong predictions go to a spare bin.
    const auto hits =
        predictions.masked_fill(predictions != samples.labels, classes);
    const auto counts =
        at::stack({samples.count_by(hits, classes + 1).slice(0, 0, classes),
                   samples.count_by(samples.labels, classes),
                   samples.count_by(predictions, classes)});
    return samples.is_binary() ? counts.slice(1, 1) : counts;
  }

  at::Tensor finish(const at::Tensor& sum) const final {
    const auto counts =
        (average_ == "micro" ? sum.sum(1, true) : sum).to(at::kDouble);
    const auto labelled = counts[1];
    const auto divisors = chances(labelled, counts[2]);
    auto scores = (counts[0] / divisors).nan_to_num(0);
    if (average_ == "none" || scores.numel() == 1) {
      return scores.squeeze();
    }

    // A class that is never the label counts in the average only if its
    // denominator is not 0. False positives give it a precision, but it has no
    // recall.
    const auto weights = average_ == "weighted"
                             ? labelled
                             : (labelled + divisors).gt(0).to(at::kDouble);
    if (const auto ignored = task().ignored();
        ignored && *ignored >= 0 && *ignored < weights.numel()) {
      weights[*ignored].zero_();
    }
    return (scores * weights).sum() / weights.sum();
  }

 private:
  std::string average_;
  double threshold_;
};

}  // namespace metrics
