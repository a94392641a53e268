#include "classification_metric.h"

namespace {

using metrics::Classification;

class ConfusionMatrix final : public metrics::ClassificationMetric {
 public:
  static constexpr std::string_view name() { return "confusion_matrix"; }
  static constexpr std::string_view help() {
    return "Counts by true class and predicted class, logged as "
           "<name>/<true>/<predicted>.";
  }

  static levin::OptionTable option_table() {
    return Classification::with(
        {{"normalize", "string", R"("none")",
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
    const auto cells =
        (samples.labels * classes) + task().predictions(samples, threshold_);
    return samples.count_by(cells, classes * classes).view({classes, classes});
  }

  at::Tensor finish(const at::Tensor& sum) const override {
    if (normalize_ == "none") {
      return sum;
    }
    const auto totals = normalize_ == "all"
                            ? sum.sum()
                            : sum.sum(normalize_ == "true" ? 1 : 0, true);
    return sum.to(at::kDouble) / totals.clamp_min(1);
  }

 private:
  std::string normalize_;
  double threshold_;
};

}  // namespace

LEVIN_PLUGIN(ConfusionMatrix)
