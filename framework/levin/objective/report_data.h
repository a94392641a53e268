// What is behind the reports. A tensor that does not apply is undefined.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <levin/compile/host_calls.h>
#include <levin/plugin/report.h>
#include <levin/plugin/term.h>

namespace levin::detail {

struct TermData {
  std::string label;
  Term term;
  double weight = 0;
  at::Tensor grad_norm;
  double seconds = 0;

  /// While a step is recorded, this gives a scheduled weight for its replays.
  std::function<double()> current_weight;
  /// Only a supervised loss has these: what its mean counts, and the mean times
  /// the weight.
  at::Tensor count;
  at::Tensor weighted;

  bool is_supervised() const { return count.defined(); }
};

struct ReportData {
  at::Tensor total;
  at::Tensor base_loss;
  /// The same two without the supervised losses. They are means over what
  /// Step::weight counts.
  at::Tensor unsupervised_total;
  at::Tensor step_loss;
  std::vector<TermReport> terms;
  at::Tensor base_grad_norm;
  at::Tensor total_grad_norm;
};

/// Makes Step::loss the base loss, as metrics and hooks are to see it.
void include_supervised(const Report& report, Step& step);

/// The same values, without their autograd graph.
Report without_history(const Report& report);

}  // namespace levin::detail

// These let on_host() take reports. It finds them by their namespace.
namespace levin {

TermReport with_tensors(const TermReport& term, detail::TensorMap map);
Report with_tensors(const Report& report, detail::TensorMap map);
std::string host_part(const TermReport& term);
std::string host_part(const Report& report);

}  // namespace levin
