// A third party's metric that shares the epoch's collective.
#include <levin/plugin/metric_extensions.h>

#include "metrics/largest_output.h"
#include "metrics/measuring.h"

namespace testing {
namespace {

TEST_CASE("a mergeable metric works under a Trainer and by itself") {
  const Batch data = {{"x", numbers("[1, 7, 2, 3]")}};
  const auto registry = Registry().add<LargestOutput>();
  CHECK(validated(R"([{"name": "largest_output"}])", data, registry)
            .at("val_largest_output") == 7);

  const auto metric = registry.create<levin::Metric>("largest_output");
  feed(*metric, data, 2);
  CHECK(number(computed(*metric)) == 7);
}

TEST_CASE("a metric refuses states with different numbers of classes") {
  const std::string name = GENERATE("f1", "average_precision");
  const auto metric = Registry().create<levin::Metric>(name);
  const auto* mergeable = static_cast<levin::MergeableMetric*>(
      metric->extension(levin::MergeableMetric::kId));
  REQUIRE(mergeable != nullptr);

  std::vector<Tensor> states;
  for (const int64_t classes : {1, 3}) {
    metric->reset();
    feed(*metric, {{"x", torch::ones({2, classes})}, {"y", numbers("[0, 1]")}});
    states.push_back(mergeable->local_state().cpu());
  }
  CHECK_THROWS_WITH(mergeable->compute_from(states),
                    ContainsSubstring("the number of classes"));
}

}  // namespace
}  // namespace testing
