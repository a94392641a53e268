#include <cmath>

#include <ATen/ops/scalar_tensor.h>
#include <nlohmann/json.hpp>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/io/json.h>
#include <levin/objective/report_data.h>
#include <levin/support/text.h>

namespace levin {
namespace {

using detail::Json;
using detail::json_number;

std::optional<double> value_if_any(const at::Tensor& scalar) {
  return scalar.defined() ? std::optional(detail::value_of(scalar))
                          : std::nullopt;
}

Json number_or_null(std::optional<double> value) {
  return value ? json_number(*value) : Json(nullptr);
}

/// The members that a term has both alone and inside a report.
Json term_json(const TermReport& term, bool with_norms) {
  Json metrics = Json::object();
  for (const auto& [name, value] : term.metrics()) {
    metrics[name] = json_number(value);
  }

  Json json = {{"value", json_number(term.value())},
               {"weight", json_number(term.weight())},
               {"contribution", json_number(term.contribution())},
               {"custom", metrics}};
  if (with_norms) {
    json["grad_norm"] = number_or_null(term.grad_norm());
    json["grad_norm_weighted"] = number_or_null(term.grad_norm_weighted());
  }
  return json;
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
  if (data_->current_weight) {
    detail::refuse_to_compile("asks for a weight that follows a schedule");
  }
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

const Term& TermReport::tensors() const {
  return data_->term;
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
  Json json = {{"name", label()}};
  json.update(term_json(*this, /*with_norms=*/grad_norm().has_value()));
  return detail::one_line_json(json);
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
    sum += term.data().is_supervised() ? 0 : term.contribution();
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
  Json by_label = Json::object();
  for (const auto& term : terms()) {
    by_label[term.label()] = term_json(term, /*with_norms=*/true);
  }

  Json json = {{"loss_total", json_number(loss_total())},
               {"base_loss",
                {{"value", json_number(base_loss())},
                 {"grad_norm", number_or_null(base_grad_norm())}}},
               {"regularizers", by_label},
               {"regularizer_total", json_number(regularizer_total())}};
  if (const auto norm = total_grad_norm()) {
    json["total_grad_norm"] = json_number(*norm);
  }
  return detail::one_line_json(json);
}

const detail::ReportData& Report::data() const {
  return *data_;
}

}  // namespace levin
