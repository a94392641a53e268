#include <cmath>

#include <ATen/ops/scalar_tensor.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/core/text.h>
#include <levin/plugin/report_data.h>

namespace levin {
namespace {

using detail::json_number;
using detail::json_string;

std::optional<double> value_if_any(const at::Tensor& scalar) {
  return scalar.defined() ? std::optional(detail::value_of(scalar))
                          : std::nullopt;
}

std::string json_or_null(std::optional<double> value) {
  return value ? json_number(*value) : "null";
}

/// The fields that a term has both alone and inside a report.
std::string common_fields(const TermReport& term) {
  detail::Names metrics;
  for (const auto& [name, value] : term.metrics()) {
    metrics.push_back(json_string(name) + ": " + json_number(value));
  }
  return fmt::format(
      R"("value": {}, "weight": {}, "contribution": {}, "custom": {{{}}})",
      json_number(term.value()), json_number(term.weight()),
      json_number(term.contribution()), fmt::join(metrics, ", "));
}

std::string norm_fields(const TermReport& term) {
  return fmt::format(R"(, "grad_norm": {}, "grad_norm_weighted": {})",
                     json_or_null(term.grad_norm()),
                     json_or_null(term.grad_norm_weighted()));
}

}  // namespace

NamedValue::NamedValue(std::string name, at::Tensor value)
    : name(std::move(name)), value(std::move(value)) {}

NamedValue::NamedValue(std::string name, double value)
    : NamedValue(std::move(name), at::scalar_tensor(value, at::kDouble)) {}

TermReport::TermReport(std::shared_ptr<const detail::TermData> data)
    : data_(std::move(data)) {}

const std::string& TermReport::label() const {
  return data_->label;
}

double TermReport::value() const {
  return detail::value_of(data_->term.value);
}

double TermReport::weight() const {
  return data_->weight;
}

double TermReport::contribution() const {
  return weight() * value();
}

Results TermReport::metrics() const {
  Results metrics;
  for (const auto& metric : data_->term.metrics) {
    metrics.set(metric.name, detail::value_of(metric.value));
  }
  return metrics;
}

std::optional<double> TermReport::grad_norm() const {
  return value_if_any(data_->grad_norm);
}

std::optional<double> TermReport::grad_norm_weighted() const {
  const auto norm = grad_norm();
  return norm ? std::optional(weight() * *norm) : std::nullopt;
}

double TermReport::seconds() const {
  return data_->seconds;
}

std::string TermReport::to_json() const {
  return fmt::format(R"({{"name": {}, {}{}}})", json_string(label()),
                     common_fields(*this),
                     grad_norm() ? norm_fields(*this) : "");
}

const detail::TermData& TermReport::data() const {
  return *data_;
}

Report::Report() : Report(std::make_shared<detail::ReportData>()) {}

Report::Report(std::shared_ptr<const detail::ReportData> data)
    : data_(std::move(data)) {}

const at::Tensor& Report::total() const {
  return data_->total;
}

double Report::loss_total() const {
  return base_loss() + regularizer_total();
}

double Report::base_loss() const {
  return value_if_any(data_->base_loss).value_or(total().defined() ? 0 : NAN);
}

double Report::regularizer_total() const {
  double sum = 0;
  for (const auto& term : terms()) {
    sum += term.contribution();
  }
  return sum;
}

const std::vector<TermReport>& Report::terms() const {
  return data_->terms;
}

const TermReport& Report::term(std::string_view label) const {
  detail::Names labels;
  for (const auto& term : terms()) {
    if (term.label() == label) {
      return term;
    }
    labels.push_back(term.label());
  }
  throw Error("the report has " + detail::no_such("term", label, labels));
}

std::optional<double> Report::base_grad_norm() const {
  return value_if_any(data_->base_grad_norm);
}

std::optional<double> Report::total_grad_norm() const {
  return value_if_any(data_->total_grad_norm);
}

std::string Report::to_json() const {
  detail::Names entries;
  for (const auto& term : terms()) {
    entries.push_back(fmt::format("{}: {{{}{}}}", json_string(term.label()),
                                  common_fields(term), norm_fields(term)));
  }
  const auto norm = total_grad_norm();
  return fmt::format(
      R"({{"loss_total": {}, "base_loss": {{"value": {}, "grad_norm": {}}}, )"
      R"("regularizers": {{{}}}, "regularizer_total": {}{}}})",
      json_number(loss_total()), json_number(base_loss()),
      json_or_null(base_grad_norm()), fmt::join(entries, ", "),
      json_number(regularizer_total()),
      norm ? R"(, "total_grad_norm": )" + json_number(*norm) : "");
}

const detail::ReportData& Report::data() const {
  return *data_;
}

}  // namespace levin
