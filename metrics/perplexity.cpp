#include "common/classification_metric.h"

namespace {

class Perplexity final : public metrics::ClassificationMetric {
 public:
  static constexpr std::string_view name() { return "perplexity"; }
  static constexpr std::string_view help() {
    return "exp of the mean negative log-likelihood of the labels.";
  }
  static levin::OptionTable option_table() {
    return metrics::Classification::with({});
  }

  explicit Perplexity(const levin::Options& options)
      : ClassificationMetric(options, metrics::Task::kMulticlass) {}

 protected:
  at::Tensor sum_over(const metrics::Samples& samples) const override {
    if (!samples.is_multiclass()) {
      throw levin::Error(
          "the output has one score for a sample, expected one for each class");
    }
    const auto own = samples.scores.gather(1, samples.labels.unsqueeze(1))
                         .squeeze(1)
                         .to(at::kDouble);
    return total_and_count(task().takes_probs()
                               ? -own.log()
                               : samples.scores.logsumexp(1).sub(own),
                           samples.mask);
  }

  at::Tensor finish(const at::Tensor& sum) const override {
    return sum[0].div(sum[1]).exp();
  }
};

}  // namespace

LEVIN_PLUGIN(Perplexity)
