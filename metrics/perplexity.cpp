#include "classification.h"
#include "summed_metric.h"

namespace {

class Perplexity final : public metrics::SummedMetric {
 public:
  static constexpr std::string_view name() { return "perplexity"; }
  static constexpr std::string_view help() {
    return "exp of the mean negative log-likelihood of the labels.";
  }
  static levin::OptionTable option_table() {
    return metrics::Classification::with({});
  }

  explicit Perplexity(const levin::Options& options) : task_(options) {}

 protected:
  at::Tensor sum_of(const levin::Batch& data,
                    const at::Tensor& output) const override {
    const auto samples = task_.samples(data, output);
    if (samples.is_binary()) {
      throw levin::Error(
          "the output has one score for a sample, expected one for each class");
    }
    const auto own = samples.scores.gather(1, samples.labels.unsqueeze(1))
                         .squeeze(1)
                         .to(at::kDouble);
    return total_and_count(
        task_.takes_probs() ? -own.log() : samples.scores.logsumexp(1) - own);
  }

  at::Tensor finish(const at::Tensor& sum) const override {
    return (sum[0] / sum[1]).exp();
  }

 private:
  metrics::Classification task_;
};

}  // namespace

LEVIN_PLUGIN(Perplexity)
