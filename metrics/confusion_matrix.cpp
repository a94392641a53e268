#include "classification.h"
#include "summed_metric.h"

namespace {

using metrics::Classification;

class ConfusionMatrix final : public metrics::SummedMetric {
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
      : task_(options),
        normalize_(
            options.choice("normalize", {"none", "true", "pred", "all"})),
        threshold_(Classification::read_threshold(options)) {}

 protected:
  at::Tensor sum_of(const levin::Batch& data,
                    const at::Tensor& output) const override {
    const auto samples = task_.samples(data, output);
    const int64_t classes = samples.classes();
    const auto cells =
        (samples.labels * classes) + task_.predictions(samples, threshold_);
    return cells.bincount({}, classes * classes).view({classes, classes});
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
  Classification task_;
  std::string normalize_;
  double threshold_;
};

}  // namespace

LEVIN_PLUGIN(ConfusionMatrix)
