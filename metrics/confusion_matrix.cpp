#include <ATen/ops/arange.h>

#include "common/classification_metric.h"

namespace {

using metrics::Classification;

class ConfusionMatrix final : public metrics::ClassificationMetric {
 public:
  static constexpr std::string_view name() { return "confusion_matrix"; }
  static constexpr std::string_view help() {
    return "Counts by true class and predicted class, logged as "
           "<name>/<true>/<predicted>. A multi-label task has a matrix for "
           "each label.";
  }

  static levin::OptionTable option_table() {
    return Classification::with(
        {Classification::kTask,
         {"normalize", "string", R"("none")",
          "none, true (by row), pred (by column) or all."},
         Classification::kThreshold});
  }

  explicit ConfusionMatrix(const levin::Options& options)
      : ClassificationMetric(options),
        normalize_(
            options.choice("normalize", {"none", "true", "pred", "all"})),
        threshold_(Classification::read_threshold(options)) {}

 protected:
  at::Tensor sum_over(const metrics::Samples& samples) const override {
    const int64_t classes = samples.classes();
    const int64_t size = classes * classes;
    const auto cells = samples.labels.mul(classes).add(
        task().predictions(samples, threshold_));
    if (!samples.is_multilabel()) {
      return samples.count_by(cells, size).view({classes, classes});
    }

    const int64_t matrices = cells.size(1);
    const auto starts = at::arange(0, matrices * size, size, cells.options());
    return samples.count_by(cells.add(starts), matrices * size)
        .view({matrices, classes, classes});
  }

  at::Tensor finish(const at::Tensor& sum) const override {
    if (normalize_ == "none") {
      return sum;
    }
    const auto totals = normalize_ == "all"
                            ? sum.sum({-2, -1}, true)
                            : sum.sum(normalize_ == "true" ? -1 : -2, true);
    return sum.to(at::kDouble).div(totals.clamp_min(1));
  }

 private:
  std::string normalize_;
  double threshold_;
};

}  // namespace

LEVIN_PLUGIN(ConfusionMatrix)
