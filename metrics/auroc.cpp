#include <ATen/ops/searchsorted.h>

#include "common/ranking_metric.h"

namespace {

class Auroc final : public metrics::RankingMetric {
 public:
  using RankingMetric::RankingMetric;

  static constexpr std::string_view name() { return "auroc"; }
  static constexpr std::string_view help() {
    return "The exact area under the ROC curve, each class against the rest. "
           "It keeps every score.";
  }

 protected:
  /// The probability that a positive sample scores higher than a negative one,
  /// with ties counting half. It is NaN if either kind is missing.
  at::Tensor area(const at::Tensor& positives,
                  const at::Tensor& negatives) const override {
    const auto below = at::searchsorted(negatives, positives);
    const auto not_above =
        at::searchsorted(negatives, positives, false, /*right=*/true);
    const int64_t pairs = positives.numel() * negatives.numel();
    return below.add(not_above).sum().to(at::kDouble).div(2 * pairs);
  }
};

}  // namespace

LEVIN_PLUGIN(Auroc)
