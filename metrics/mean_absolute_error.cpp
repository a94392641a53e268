#include "common/regression.h"
#include "common/summed_metric.h"

namespace {

class MeanAbsoluteError final : public metrics::SummedMetric {
 public:
  static constexpr std::string_view name() { return "mean_absolute_error"; }
  static constexpr std::string_view help() {
    return "The mean of |output - target|.";
  }
  static levin::OptionTable option_table() {
    return {metrics::RegressionTarget::kOption};
  }

  explicit MeanAbsoluteError(const levin::Options& options)
      : target_(options) {}

 protected:
  at::Tensor sum_of(const levin::Batch& data,
                    const at::Tensor& output) override {
    return total_and_count(target_.residuals(data, output).abs());
  }

  at::Tensor finish(const at::Tensor& sum) const override {
    return sum[0].div(sum[1]);
  }

 private:
  metrics::RegressionTarget target_;
};

}  // namespace

LEVIN_PLUGIN(MeanAbsoluteError)
