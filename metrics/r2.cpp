#include <cmath>

#include <ATen/ops/stack.h>

#include <levin/operators.h>

#include "common/regression.h"
#include "common/summed_metric.h"

namespace {

/// The metric's state, with an element for each column of the output. It holds
/// the squares around the mean, since the difference between two plain sums of
/// squares would lose every digit on targets that are far from 0.
struct Moments {
  at::Tensor count;
  at::Tensor mean;
  at::Tensor total_squares;
  at::Tensor residual_squares;

  static Moments from(const at::Tensor& rows) {
    return {.count = rows[0],
            .mean = rows[1],
            .total_squares = rows[2],
            .residual_squares = rows[3]};
  }

  at::Tensor rows() const {
    return at::stack({count, mean, total_squares, residual_squares});
  }
};

class R2 final : public metrics::SummedMetric {
 public:
  static constexpr std::string_view name() { return "r2"; }
  static constexpr std::string_view help() {
    return "The coefficient of determination: the share of the target's "
           "variance that the output explains.";
  }

  static levin::OptionTable option_table() {
    return {metrics::RegressionTarget::kOption,
            {"multioutput", "string", R"("uniform_average")",
             "uniform_average, variance_weighted, or raw_values for a value "
             "for each column."},
            {"adjusted", "integer", "0",
             "The number of regressors to adjust the score for."}};
  }

  explicit R2(const levin::Options& options)
      : target_(options),
        multioutput_(options.choice(
            "multioutput",
            {"uniform_average", "variance_weighted", "raw_values"})),
        regressors_(
            options.get<int64_t>("adjusted", 0, levin::Range::at_least(0))) {}

 protected:
  at::Tensor sum_of(const levin::Batch& data,
                    const at::Tensor& output) override {
    const int64_t columns = output.dim() > 1 ? output.size(-1) : 1;
    const auto values = target_.values(data, output);
    if (values.numel() == 0) {
      return values.new_zeros({4, columns});
    }
    const auto targets = values.reshape({-1, columns});

    // Measured from its first value, a constant column has a variance of
    // exactly 0.
    const auto offsets = targets - targets[0];
    const auto mean_offset = offsets.mean(0);
    const auto residuals = output.reshape({-1, columns}) - targets;
    return Moments{.count = targets.new_full({columns}, targets.size(0)),
                   .mean = targets[0] + mean_offset,
                   .total_squares = (offsets - mean_offset).square().sum(0),
                   .residual_squares = residuals.square().sum(0)}
        .rows();
  }

  /// The pairwise update of Chan, Golub and LeVeque.
  void accumulate(const at::Tensor& total,
                  const at::Tensor& part) const override {
    const Moments before = Moments::from(total);
    const Moments added = Moments::from(part);
    const auto count = before.count + added.count;
    const auto distance = added.mean - before.mean;
    const auto shift = distance * (added.count / count.clamp_min(1));
    const Moments after{
        .count = count,
        .mean = before.mean + shift,
        .total_squares = before.total_squares + added.total_squares +
                         (before.count * distance * shift),
        .residual_squares = before.residual_squares + added.residual_squares};
    total.copy_(after.rows());
  }

  at::Tensor finish(const at::Tensor& sum) const override {
    const Moments moments = Moments::from(sum);
    const auto& total = moments.total_squares;
    const auto& residual = moments.residual_squares;

    // A constant target scores 1 if it is hit exactly, and 0 if not.
    auto score = (1 - (residual / total))
                     .masked_fill(total.eq(0) & residual.gt(0), 0)
                     .masked_fill(residual.eq(0), 1);
    if (multioutput_ == "uniform_average") {
      score = score.mean();
    } else if (multioutput_ == "variance_weighted") {
      score = (score * total).sum() / total.sum();
    }

    const auto count = moments.count.max();
    if (regressors_ > 0) {
      // With too few samples to adjust it, the score stays as it is.
      const auto freedom = count - regressors_ - 1;
      score = (1 - ((1 - score) * (count - 1) / freedom))
                  .where(freedom.gt(0), score);
    }
    return score.masked_fill(count.lt(2), NAN).squeeze();
  }

 private:
  metrics::RegressionTarget target_;
  std::string multioutput_;
  int64_t regressors_;
};

}  // namespace

LEVIN_PLUGIN(R2)
