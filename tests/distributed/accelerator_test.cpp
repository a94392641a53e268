#include "ways_to_train.h"

using namespace testing;

TEST_CASE("one and two ranks on accelerators end as one on the CPU does") {
  const auto gpus = at::accelerator::deviceCount();
  if (gpus == 0) {
    SKIP("the machine has no accelerator");
  }
  Configs configs = ways_to_train();
  configs.emplace("graphs", scenario("classify_graphs", R"({
      "optimizer": {"name": "sgd", "options": {"lr": 0.1}},
      "trainer": {"sync_batchnorm": true},
      "metrics": [{"name": "accuracy"}], "model": {"is_padded": true}})"));
  configs.merge(replayable_ways());
  configs.emplace("normalized", sharded(normalized("{}")));
  configs.emplace("replayable_normalized", sharded(normalized(R"({
      "trainer": {"accumulate_grad_batches": 2, "gradient_clip_val": 0.5}})")));
  const Job cpu;
  cpu.run_on(1, configs);

  for (auto& [way, config] : configs) {
    config = config.with("trainer.accelerator", "gpu");
    if (way.starts_with("replayable")) {
      config = compiled(config);
    }
  }
  for (int size = 1; size <= std::min<int>(gpus, 2); ++size) {
    const Job job;
    job.run_on(size, configs);
    const int last = size - 1;
    for (const auto& entry : configs) {
      const std::string& way = entry.first;
      CAPTURE(size, way);
      CHECK(job.seen(way, last).text("device") ==
            at::Device(device().type(), last).str());
      check_same_end(cpu.seen(way, 0), job.seen(way, last), 1e-10);
    }
  }
}
