#include <fmt/format.h>

#include <levin/objective/report_data.h>

namespace levin {

TermReport with_tensors(const TermReport& term, detail::TensorMap map) {
  auto data = std::make_shared<detail::TermData>(term.data());
  data->term.value = detail::with_tensors(data->term.value, map);
  for (NamedValue& metric : data->term.metrics) {
    metric.value = detail::with_tensors(metric.value, map);
  }
  for (at::Tensor* tensor : {&data->grad_norm, &data->count, &data->weighted}) {
    *tensor = detail::with_tensors(*tensor, map);
  }

  // In a replay, no time is the term's own.
  data->seconds = detail::is_recording() ? 0 : data->seconds;
  if (data->current_weight) {
    data->weight = data->current_weight();
  }
  return TermReport(data);
}

Report with_tensors(const Report& report, detail::TensorMap map) {
  auto data = std::make_shared<detail::ReportData>(report.data());
  for (at::Tensor* tensor :
       {&data->total, &data->base_loss, &data->unsupervised_total,
        &data->step_loss, &data->base_grad_norm, &data->total_grad_norm}) {
    *tensor = detail::with_tensors(*tensor, map);
  }
  for (TermReport& term : data->terms) {
    term = with_tensors(term, map);
  }
  return Report(data);
}

void detail::include_supervised(const Report& report, Step& step) {
  if (!report.terms().empty() &&
      report.terms().front().data().is_supervised()) {
    step.loss = report.data().base_loss;
  }
}

Report detail::without_history(const Report& report) {
  const at::Tensor& total = report.data().total;
  if (!total.defined() || !total.requires_grad()) {
    return report;
  }
  return with_tensors(report,
                      [](const at::Tensor& value) { return value.detach(); });
}

std::string host_part(const TermReport& term) {
  std::string text = " " + term.label();
  for (const NamedValue& metric : term.tensors().metrics) {
    text += fmt::format(" {}/{}", term.label(), metric.name);
  }
  return text;
}

std::string host_part(const Report& report) {
  std::string text;
  for (const TermReport& term : report.terms()) {
    text += host_part(term);
  }
  return text;
}

}  // namespace levin
