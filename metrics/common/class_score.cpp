#include "class_score.h"

#include <ATen/ops/stack.h>

#include <levin/operators.h>

namespace metrics {

levin::OptionTable ClassScore::option_table() {
  return Classification::with(
      {Classification::kTask,
       {"average", "string", R"("macro")",
        "macro, micro, weighted, or none for a value for each class. A binary "
        "task gives class 1's."},
       Classification::kThreshold});
}

ClassScore::ClassScore(const levin::Options& options)
    : ClassificationMetric(options),
      average_(
          options.choice("average", {"macro", "micro", "weighted", "none"})),
      threshold_(Classification::read_threshold(options)) {}

at::Tensor ClassScore::sum_over(const Samples& samples) const {
  const auto predictions = task().predictions(samples, threshold_);
  if (samples.is_multilabel()) {
    const auto labels = samples.masked(samples.labels);
    return at::stack({(labels * predictions).sum(0), labels.sum(0),
                      samples.masked(predictions).sum(0)});
  }

  // The wrong predictions go to a spare bin.
  const int64_t classes = samples.classes();
  const auto hits =
      predictions.masked_fill(predictions != samples.labels, classes);
  const auto counts =
      at::stack({samples.count_by(hits, classes + 1).slice(0, 0, classes),
                 samples.count_by(samples.labels, classes),
                 samples.count_by(predictions, classes)});
  return samples.is_multiclass() ? counts : counts.slice(1, 1);
}

at::Tensor ClassScore::finish(const at::Tensor& sum) const {
  auto rows = sum.to(at::kDouble);
  if (average_ == "micro") {
    rows = (pools_ignored_class() ? rows : without_ignored_class(rows))
               .sum(1, /*keepdim=*/true);
  }
  const ClassCounts counts{
      .true_positives = rows[0], .labelled = rows[1], .predicted = rows[2]};
  const auto divisors = chances(counts);
  const auto scores = (counts.true_positives / divisors).nan_to_num(0);
  if (average_ == "none" || scores.numel() == 1) {
    return scores.squeeze();
  }

  const bool is_weighted = average_ == "weighted";
  if (task().is_multilabel()) {
    return is_weighted ? (scores * counts.labelled).sum() /
                             counts.labelled.sum().clamp_min(1)
                       : scores.mean();
  }

  // A class that is never the label counts in the average only if its
  // denominator is not 0. False positives give it a precision, but it has no
  // recall.
  const auto weights = without_ignored_class(
      is_weighted ? counts.labelled
                  : (counts.labelled + divisors).gt(0).to(at::kDouble));
  return (scores * weights).sum() / weights.sum();
}

at::Tensor ClassScore::without_ignored_class(const at::Tensor& values) const {
  auto kept = values.clone();
  const int64_t columns = values.size(-1);
  const bool is_multiclass = !task().is_multilabel() && columns > 1;
  if (const auto ignored = task().ignored();
      is_multiclass && ignored && *ignored >= 0 && *ignored < columns) {
    kept.select(-1, *ignored).zero_();
  }
  return kept;
}

}  // namespace metrics
