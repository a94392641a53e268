#include "metrics/cases.h"
#include "simulated_device/counts.h"

namespace testing {

TEST_CASE("no metric waits for the device, whatever its task and options") {
  for (const MetricCase& one : metric_cases()) {
    CAPTURE(one.name, one.output_name, one.options.to_json());
    const auto metric = Registry().create<levin::Metric>(one.name, one.options);
    const Batch data = placed(one.data);
    levin::Group alone;
    const auto step = [&] {
      metric->update(data, {.output = data["x"]});
      metric->forward(data, {.output = data["x"]}, alone);
    };

    step();  // it may make its state
    const simulated::Counts counts = simulated::counts_of(step);
    CHECK(counts.calls > 0);
    CHECK(counts.read_backs == 0);
    CHECK(counts.blocking_uploads == 0);
  }
}

}  // namespace testing
