#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/results.h>
#include <levin/core/tensor.h>
#include <levin/plugin/term.h>

namespace levin {

namespace detail {
struct TermData;
struct ReportData;
}  // namespace detail

/// One regularizer's or loss's part in one batch. A value is read from its
/// device when it is asked for.
class LEVIN_API TermReport {
 public:
  explicit TermReport(std::shared_ptr<const detail::TermData> data);

  const std::string& label() const;
  double value() const;
  double weight() const;

  /// weight() * value()
  double contribution() const;

  /// The plugin's own metrics.
  Results metrics() const;

  /// The value and the metrics as tensors, without waiting for their device.
  const Term& tensors() const;

  /// With track_grad_norms, the norm of the value's gradient with respect to
  /// Step::output, and that times weight().
  std::optional<double> grad_norm() const;
  std::optional<double> grad_norm_weighted() const;

  /// The time spent in the plugin.
  double seconds() const;

  std::string to_json() const;

  const detail::TermData& data() const;

 private:
  std::shared_ptr<const detail::TermData> data_;
};

/// How one batch's total came about: base loss + sum of weight * value.
class LEVIN_API Report {
 public:
  /// The report of a batch that was skipped. Its numbers are NaN.
  Report();
  explicit Report(std::shared_ptr<const detail::ReportData> data);

  /// The total, to call backward() on. Undefined for a skipped batch.
  const at::Tensor& total() const;

  double loss_total() const;
  /// Step::loss and the supervised losses.
  double base_loss() const;

  /// The sum of the other terms' contributions, those of Loss plugins too.
  double regularizer_total() const;

  /// The terms that ran: the supervised losses, the other losses and then the
  /// regularizers, each in list order.
  const std::vector<TermReport>& terms() const;
  const TermReport& term(std::string_view label) const;

  std::optional<double> base_grad_norm() const;
  std::optional<double> total_grad_norm() const;

  std::string to_json() const;

  const detail::ReportData& data() const;

 private:
  std::shared_ptr<const detail::ReportData> data_;
};

}  // namespace levin
