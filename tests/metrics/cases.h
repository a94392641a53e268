// What torchmetrics gave in tests/reference/metrics.py.
#pragma once

#include "support/plugins.h"

namespace testing {

struct MetricCase {
  std::string name;
  Options options;

  /// The name of the tensor that is the module's output.
  std::string output_name;

  /// The output as "x", and the field that the options name.
  Batch data;
  Tensor value;

  int64_t rows() const { return data.size(); }

  /// torchmetrics divides in float32.
  bool is_met_by(const Tensor& found) const { return gap(found, value) < 1e-6; }
};

inline std::vector<MetricCase> metric_cases() {
  const Options reference = expected("metrics");
  std::vector<MetricCase> cases;
  for (const Options& one : reference["cases"].items()) {
    const auto output = one.get<std::string>("output");
    const auto target = one["options"].get<std::string>("target_field");
    cases.push_back({.name = one.get<std::string>("name"),
                     .options = json(one["options"].to_json()),
                     .output_name = output,
                     .data = {{"x", reference["data"].get<Tensor>(output)},
                              {target, reference["data"].get<Tensor>(target)}},
                     .value = one.get<Tensor>("value")});
  }
  REQUIRE(cases.size() > 200);
  return cases;
}

inline Batch rows_of(const Batch& data, int64_t start, int64_t end) {
  Batch rows;
  for (const auto& [name, field] : data.fields()) {
    rows.set(name, field.slice(0, start, end));
  }
  return rows;
}

}  // namespace testing
