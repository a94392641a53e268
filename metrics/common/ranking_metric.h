// What AUROC and average precision share.
#pragma once

#include <string>
#include <vector>

#include "classification.h"
#include "output_metric.h"

namespace metrics {

/// A metric of how well the scores rank each class's samples above the rest. It
/// keeps every score, so its value is exact.
class RankingMetric : public OutputMetric {
 public:
  static levin::OptionTable option_table();

  explicit RankingMetric(const levin::Options& options);

  void* extension(std::string_view id) final;

  void update(const levin::Batch& data, const levin::Step& step) final;
  void reset() final;

  /// A row for each sample: its labels, and then its scores.
  at::Tensor local_state() const final;
  at::Tensor compute_from(std::span<const at::Tensor> states) const final;

  void save(levin::StateDict& state) const final;
  void load(const levin::StateDict& state) final;

 protected:
  /// One class's value as a float64 scalar, or NaN if it has none. Both kinds
  /// of score are in ascending order.
  virtual at::Tensor area(const at::Tensor& positives,
                          const at::Tensor& negatives) const = 0;

 private:
  /// `labels` is 1 for a positive and 0 for a negative. Others do not count.
  at::Tensor area_of(const at::Tensor& scores, const at::Tensor& labels) const;
  at::Tensor averaged(const at::Tensor& areas, const at::Tensor& support) const;

  int64_t label_columns(const at::Tensor& rows) const;

  /// The rows that have a label that counts.
  at::Tensor kept_rows(const at::Tensor& rows) const;

  Classification task_;
  std::string average_;

  // Each batch's rows. They stay on the output's device until they are needed.
  std::vector<at::Tensor> batches_;
};

}  // namespace metrics
