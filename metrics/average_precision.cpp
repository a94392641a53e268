#include <ATen/ops/searchsorted.h>

#include "common/ranking_metric.h"

namespace {

/// For each threshold, how many of the sorted scores are at least as high.
at::Tensor count_reaching(const at::Tensor& thresholds,
                          const at::Tensor& scores) {
  const auto below = at::searchsorted(scores, thresholds);
  return below.neg().add(scores.numel()).to(at::kDouble);
}

class AveragePrecision final : public metrics::RankingMetric {
 public:
  using RankingMetric::RankingMetric;

  static constexpr std::string_view name() { return "average_precision"; }
  static constexpr std::string_view help() {
    return "The exact area under the steps of the precision-recall curve, each "
           "class against the rest. It keeps every score.";
  }

 protected:
  /// Each positive sample raises the recall by the same step, so the area is
  /// the mean precision at their scores. It is NaN if there is none.
  at::Tensor area(const at::Tensor& positives,
                  const at::Tensor& negatives) const override {
    const auto true_positives = count_reaching(positives, positives);
    const auto false_positives = count_reaching(positives, negatives);
    return true_positives.div(true_positives.add(false_positives)).mean();
  }
};

}  // namespace

LEVIN_PLUGIN(AveragePrecision)
