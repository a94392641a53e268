#include <cmath>

#include <ATen/ops/bucketize.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/stack.h>

#include "common/classification_metric.h"

namespace {

using metrics::Classification;
using metrics::Samples;

/// Sums probabilities by bin. It adds them as whole multiples of 2^-32, because
/// a GPU adds in any order, and only integers then give the same bits each
/// time.
at::Tensor sum_by(const at::Tensor& bins, int64_t size,
                  const at::Tensor& probabilities) {
  constexpr double kUnits = 0x1p32;
  const auto wide = probabilities.to(at::kDouble);
  const auto units = wide.nan_to_num(0).mul(kUnits).round().to(at::kLong);
  const auto sums = bins.new_zeros({size}).scatter_add_(0, bins, units);
  return sums.to(at::kDouble).div(kUnits).masked_fill(wide.isnan().any(), NAN);
}

class CalibrationError final : public metrics::ClassificationMetric {
 public:
  static constexpr std::string_view name() { return "calibration_error"; }
  static constexpr std::string_view help() {
    return "The gap between confidence and accuracy, over bins of equal width.";
  }

  static levin::OptionTable option_table() {
    return Classification::with(
        {{"task", "string", R"("multiclass")",
          "multiclass or binary. A multiclass task with one score for a sample "
          "is binary."},
         {"n_bins", "integer", "15", "The number of bins from 0 to 1."},
         {"norm", "string", R"("l1")",
          "l1 for the mean gap, l2 for its root mean square, or max."}});
  }

  explicit CalibrationError(const levin::Options& options)
      : ClassificationMetric(
            options,
            options.choice("task", {"multiclass", "binary"}) == "binary"
                ? metrics::Task::kBinary
                : metrics::Task::kMulticlass),
        bins_(options.get<int64_t>("n_bins", 15,
                                   levin::Range::between(1, 1'000'000))),
        norm_(options.choice("norm", {"l1", "l2", "max"})) {}

 protected:
  /// Returns two rows with a column for each bin: the number of samples, and
  /// the sum of their confidences minus their outcomes.
  at::Tensor sum_over(const Samples& samples) const override {
    const auto confidences = samples.masked(confidences_of(samples));
    const auto outcomes = samples.masked(
        samples.is_multiclass() ? samples.scores.argmax(1).eq(samples.labels)
                                : samples.labels);

    // As in torchmetrics, a confidence of exactly 1 has a bin of its own.
    const int64_t size = bins_ + 1;
    const auto edges = at::linspace(0, 1, size, confidences.options());
    const auto bins = at::bucketize(confidences, edges, false, /*right=*/true)
                          .sub(1)
                          .clamp(0, bins_);
    return at::stack(
        {samples.count_by(bins, size).to(at::kDouble),
         sum_by(bins, size, confidences).sub(sum_by(bins, size, outcomes))});
  }

  at::Tensor finish(const at::Tensor& sum) const override {
    const auto counts = sum[0];
    const auto total = counts.sum();
    const auto gaps = sum[1].abs().div(counts.clamp_min(1));
    if (norm_ == "max") {
      return gaps.max().masked_fill(total.eq(0), NAN);
    }
    return norm_ == "l1" ? gaps.mul(counts).sum().div(total)
                         : gaps.square().mul(counts).sum().div(total).sqrt();
  }

 private:
  /// The probability of the predicted class, or of class 1 in a binary task.
  /// Its type decides the bin of a value on an edge, and is torchmetrics' type.
  at::Tensor confidences_of(const Samples& samples) const {
    const bool is_wide = samples.scores.scalar_type() == at::kDouble;
    const auto scores = samples.scores.to(is_wide ? at::kDouble : at::kFloat);
    const bool takes_probs = task().takes_probs();
    if (samples.is_multiclass()) {
      return (takes_probs ? scores : scores.softmax(1)).amax(1).to(at::kFloat);
    }
    // LibTorch's sigmoid rounds the end of a tensor in another way than the
    // rest, so its result would depend on where a batch ends.
    const auto score = scores.squeeze(1).contiguous();
    return takes_probs ? score : score.neg().exp().add(1).reciprocal();
  }

  int64_t bins_;
  std::string norm_;
};

}  // namespace

LEVIN_PLUGIN(CalibrationError)
