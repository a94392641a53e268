#include "common/regression.h"
#include "common/summed_metric.h"

namespace {

class MeanSquaredError final : public metrics::SummedMetric {
 public:
  static constexpr std::string_view name() { return "mean_squared_error"; }
  static constexpr std::string_view help() {
    return "The mean of (output - target)^2.";
  }

  static levin::OptionTable option_table() {
    return {metrics::RegressionTarget::kOption,
            {"squared", "boolean", "true", "False gives its root."}};
  }

  explicit MeanSquaredError(const levin::Options& options)
      : target_(options), is_squared_(options.get("squared", true)) {}

 protected:
  at::Tensor sum_of(const levin::Batch& data,
                    const at::Tensor& output) override {
    return total_and_count(target_.residuals(data, output).square());
  }

  at::Tensor finish(const at::Tensor& sum) const override {
    const auto mean = sum[0].div(sum[1]);
    return is_squared_ ? mean : mean.sqrt();
  }

 private:
  metrics::RegressionTarget target_;
  bool is_squared_;
};

}  // namespace

LEVIN_PLUGIN(MeanSquaredError)
