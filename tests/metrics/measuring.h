#pragma once

#include "metrics/cases.h"

namespace testing {

/// Updates the metric on the device, in batches. The output is the field "x".
inline void feed(levin::Metric& metric, const Batch& data,
                 int64_t batch_size = 1000) {
  for (int64_t row = 0; row < data.size(); row += batch_size) {
    const Batch batch = placed(rows_of(data, row, row + batch_size));
    metric.update(batch, {.output = batch["x"]});
  }
}

inline Tensor computed(levin::Metric& metric) {
  return metric.compute(levin::Group());
}

/// A new metric's value after it has seen the data.
inline Tensor measured(std::string_view name, const Options& options,
                       const Batch& data, int64_t batch_size = 1000) {
  const auto metric = Registry().create<levin::Metric>(name, options);
  feed(*metric, data, batch_size);
  return computed(*metric);
}

inline double score(std::string_view name, std::string_view options,
                    std::string_view output, std::string_view labels,
                    int64_t batch_size = 1000) {
  return number(measured(name, json(options),
                         {{"x", numbers(output)}, {"y", numbers(labels)}},
                         batch_size));
}

/// What a Trainer makes of `metrics`. The module's output is the field "x", and
/// its mask is the field "mask", if there is one.
inline levin::Results validated(std::string_view metrics, const Batch& data,
                                const levin::Registry& registry = {}) {
  Scalar model;
  model.step = [](const Batch& batch) {
    return Step{.loss = numbers("0"),
                .output = batch["x"],
                .mask = batch.contains("mask") ? batch["mask"] : Tensor()};
  };
  const auto config = quiet(R"({"trainer": {"precision": "64-true"}})");
  return levin::Trainer(config.with("metrics", metrics), registry)
      .validate(model, levin::TensorLoader(data, {.batch_size = 3}));
}

}  // namespace testing
