// Every metric against torchmetrics.
#include "metrics/measuring.h"

namespace testing {
namespace {

TEST_CASE("the metrics give torchmetrics' values, however the data is cut") {
  for (const MetricCase& one : metric_cases()) {
    const Tensor whole = measured(one.name, one.options, one.data);
    CAPTURE(one.name, one.output_name, one.options.to_json(), one.value, whole);
    CHECK(one.is_met_by(whole));
    for (const int64_t batch_size : {7, 1}) {
      CHECK(gap(measured(one.name, one.options, one.data, batch_size), whole) <
            1e-13);
    }
  }
}

TEST_CASE("a batch's own value is torchmetrics' value for that batch") {
  for (const MetricCase& one : metric_cases()) {
    if (one.name == "auroc" || one.name == "average_precision") {
      continue;
    }
    CAPTURE(one.name, one.output_name, one.options.to_json());
    const auto metric = Registry().create<levin::Metric>(one.name, one.options);
    feed(*metric, rows_of(one.data, 0, 4));

    const Batch batch = placed(one.data);
    levin::Group alone;
    CHECK(one.is_met_by(metric->forward(batch, {.output = batch["x"]}, alone)));
  }
}

TEST_CASE("a metric that is saved and loaded goes on to the same bits") {
  for (const MetricCase& one : metric_cases()) {
    CAPTURE(one.name, one.output_name, one.options.to_json());
    const auto first = Registry().create<levin::Metric>(one.name, one.options);
    feed(*first, rows_of(one.data, 0, 5), 2);

    // A checkpoint's tensors are on the CPU.
    levin::StateDict state;
    first->save(state);
    for (const auto& name : state.names()) {
      state.set(name, state.tensor(name).cpu().clone());
    }
    const auto second = Registry().create<levin::Metric>(one.name, one.options);
    second->load(state);

    for (const auto& metric : {first, second}) {
      feed(*metric, rows_of(one.data, 5, one.rows()), 20);
    }
    CHECK(one.is_met_by(computed(*second)));
    CHECK(gap(computed(*second), computed(*first)) == 0);
  }
}

TEST_CASE("an empty batch changes no metric, and a reset forgets all") {
  for (const MetricCase& one : metric_cases()) {
    CAPTURE(one.name, one.output_name, one.options.to_json());
    const auto metric = Registry().create<levin::Metric>(one.name, one.options);
    feed(*metric, rows_of(one.data, 0, 3));
    metric->reset();
    CHECK(std::isnan(number(computed(*metric))));

    const Batch empty = placed(rows_of(one.data, 0, 0));
    metric->update(empty, {.output = empty["x"]});
    feed(*metric, one.data);
    metric->update(empty, {.output = empty["x"]});
    CHECK(one.is_met_by(computed(*metric)));
  }
}

}  // namespace
}  // namespace testing
