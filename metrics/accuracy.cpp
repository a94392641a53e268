#include "classification.h"
#include "summed_metric.h"

namespace {

using metrics::Classification;

class Accuracy final : public metrics::SummedMetric {
 public:
  static constexpr std::string_view name() { return "accuracy"; }
  static constexpr std::string_view help() {
    return "The share of samples whose label is among the top k scores.";
  }

  static levin::OptionTable option_table() {
    return Classification::with(
        {{"top_k", "integer", "1", "How many guesses a sample has."},
         Classification::kThreshold});
  }

  explicit Accuracy(const levin::Options& options)
      : task_(options),
        top_k_(options.get<int64_t>("top_k", 1, levin::Range::at_least(1))),
        threshold_(Classification::read_threshold(options)) {}

 protected:
  at::Tensor sum_of(const levin::Batch& data,
                    const at::Tensor& output) const override {
    const auto samples = task_.samples(data, output);
    if (top_k_ == 1) {
      return total_and_count(
          task_.predictions(samples, threshold_).eq(samples.labels));
    }
    if (top_k_ > samples.scores.size(1)) {
      throw levin::Error(
          c10::str("top_k is ", top_k_, ", but the output has only ",
                   samples.scores.size(1), " scores for a sample"));
    }
    const auto guesses = std::get<1>(samples.scores.topk(top_k_));
    return total_and_count(guesses.eq(samples.labels.unsqueeze(1)).any(1));
  }

  at::Tensor finish(const at::Tensor& sum) const override {
    return sum[0] / sum[1];
  }

 private:
  Classification task_;
  int64_t top_k_;
  double threshold_;
};

}  // namespace

LEVIN_PLUGIN(Accuracy)
