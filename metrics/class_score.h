// What precision, recall and F1 share.
#pragma once

#include <ATen/ops/stack.h>

#include "classification.h"
#include "summed_metric.h"

namespace metrics {

/// A score of the form hits / chances for each class, and its average.
class ClassScore : public SummedMetric {
 public:
  static levin::OptionTable option_table() {
    return Classification::with(
        {{"average", "string", R"("macro")",
          "macro, micro, weighted, or none for a value for each class. A "
          "binary task gives class 1's."},
         Classification::kThreshold});
  }

  explicit ClassScore(const levin::Options& options)
      : task_(options),
        average_(
            options.choice("average", {"macro", "micro", "weighted", "none"})),
        threshold_(Classification::read_threshold(options)) {}

 protected:
  /// What a class's hits are divided by, given how often it was the label and
  /// how often the prediction.
  virtual at::Tensor chances(const at::Tensor& labelled,
                             const at::Tensor& predicted) const = 0;

  /// Three rows with a column for each class, or for class 1 alone.
  at::Tensor sum_of(const levin::Batch& data,
                    const at::Tensor& output) const final {
    const auto samples = task_.samples(data, output);
    const auto predictions = task_.predictions(samples, threshold_);
    const auto count = [&](const at::Tensor& classes) {
      return classes.bincount({}, samples.classes());
    };
    const auto counts = at::stack(
        {count(predictions.masked_select(predictions == samples.labels)),
         count(samples.labels), count(predictions)});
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

    // A class that is never the label only counts if it has a score of its own:
    // false alarms give it a precision, but it has no recall.
    const auto weights = average_ == "weighted"
                             ? labelled
                             : (labelled + divisors).gt(0).to(at::kDouble);
    if (const auto ignored = task_.ignored();
        ignored && *ignored >= 0 && *ignored < weights.numel()) {
      weights[*ignored].zero_();
    }
    return (scores * weights).sum() / weights.sum();
  }

 private:
  Classification task_;
  std::string average_;
  double threshold_;
};

}  // namespace metrics
