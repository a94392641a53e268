#include <cmath>

#include <ATen/ops/empty.h>

#include "common/classification_metric.h"
#include "common/host_access.h"

namespace {

using metrics::Classification;

/// Counts the correct predictions and the samples in one plain loop. On a small
/// batch, the six tensor operations that do the same would take a fifth of the
/// whole step.
at::Tensor count_hits(const metrics::Samples& samples) {
  const auto scores = samples.scores.accessor<float, 2>();
  const auto labels = samples.labels.accessor<int64_t, 1>();

  int64_t hits = 0;
  for (int64_t row = 0; row < scores.size(0); ++row) {
    // As in argmax, the first of equal scores wins, and NaN is the greatest.
    int64_t guess = 0;
    float best = scores[row][0];
    for (int64_t column = 1; column < scores.size(1); ++column) {
      const float score = scores[row][column];
      const bool wins = !(score <= best) && !std::isnan(best);
      guess = wins ? column : guess;
      best = wins ? score : best;
    }
    hits += guess == labels[row] ? 1 : 0;
  }

  auto sum = at::empty({2}, at::kDouble);
  sum.data_ptr<double>()[0] = static_cast<double>(hits);
  sum.data_ptr<double>()[1] = static_cast<double>(scores.size(0));
  return sum;
}

bool suits_plain_loop(const metrics::Samples& samples) {
  constexpr int64_t kMostScores = 16384;
  return metrics::is_readable(samples.scores) &&
         samples.scores.scalar_type() == at::kFloat &&
         samples.is_multiclass() && samples.scores.numel() <= kMostScores;
}

class Accuracy final : public metrics::ClassificationMetric {
 public:
  static constexpr std::string_view name() { return "accuracy"; }
  static constexpr std::string_view help() {
    return "The share of samples whose label is among the top k scores.";
  }

  static levin::OptionTable option_table() {
    return Classification::with(
        {Classification::kTask,
         {"top_k", "integer", "1", "How many guesses a sample has."},
         Classification::kThreshold});
  }

  explicit Accuracy(const levin::Options& options)
      : ClassificationMetric(options),
        top_k_(options.get<int64_t>("top_k", 1, levin::Range::at_least(1))),
        threshold_(Classification::read_threshold(options)) {
    if (top_k_ > 1 && task().is_multilabel()) {
      options["top_k"].fail(c10::str(
          "found ", top_k_, R"(, expected 1, since "task" is "multilabel")"));
    }
  }

 protected:
  at::Tensor sum_over(const metrics::Samples& samples) const override {
    if (top_k_ == 1 && suits_plain_loop(samples)) {
      return count_hits(samples);
    }
    if (top_k_ == 1) {
      return total_and_count(
          task().predictions(samples, threshold_).eq(samples.labels),
          samples.mask);
    }
    if (top_k_ > samples.scores.size(1)) {
      throw levin::Error(
          c10::str("top_k is ", top_k_, ", but the output has only ",
                   samples.scores.size(1), " scores for a sample"));
    }
    const auto guesses = std::get<1>(samples.scores.topk(top_k_));
    return total_and_count(guesses.eq(samples.labels.unsqueeze(1)).any(1),
                           samples.mask);
  }

  at::Tensor finish(const at::Tensor& sum) const override {
    return sum[0].div(sum[1]);
  }

 private:
  int64_t top_k_;
  double threshold_;
};

}  // namespace

LEVIN_PLUGIN(Accuracy)
