// What is behind the reports. A tensor that does not apply is undefined.
#pragma once

#include <string>
#include <vector>

#include <levin/plugin/report.h>
#include <levin/plugin/term.h>

namespace levin::detail {

struct TermData {
  std::string label;
  Term term;
  double weight = 0;
  at::Tensor grad_norm;
  double seconds = 0;
};

struct ReportData {
  at::Tensor total;
  at::Tensor base_loss;
  std::vector<TermReport> terms;
  at::Tensor base_grad_norm;
  at::Tensor total_grad_norm;
};

}  // namespace levin::detail
