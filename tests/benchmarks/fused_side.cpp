// The hand-fused side of the row "tiny": bench_fused WORKLOAD_JSON
#include "fused_perceptron.h"
#include "turns.h"
#include "workloads.h"

int main(int argc, char** argv) try {
  namespace fused = bench::fused;
  if (argc != 2) {
    throw levin::Error("expected a workload. Use ./dev bench");
  }
  const bench::Workload workload(levin::Options::parse(argv[1]));
  if (workload.model != "tiny" || workload.batch_size != fused::kBatch ||
      !workload.device.is_cpu()) {
    throw levin::Error("the hand-fused step is for the row tiny on the CPU");
  }
  torch::manual_seed(0);
  at::globalContext().setFlushDenormal(true);

  const levin::Batch data = bench::load_data(workload);
  const auto x = data["x"].contiguous();
  const auto* pixels = x.const_data_ptr<float>();
  const auto* labels = data["y"].const_data_ptr<int64_t>();

  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  const auto model = std::make_unique<fused::Perceptron>(random);

  bench::Turns turns;
  double sum = 0;
  do {
    const auto order = torch::randperm(data.size(), torch::kLong);
    const auto* rows = order.const_data_ptr<int64_t>();
    sum = 0;
    for (int64_t step = 0; step < workload.steps; ++step) {
      sum += model->step(pixels, labels, rows + (step * fused::kBatch));
      turns.step_done();
    }
  } while (turns.epoch_done(sum / static_cast<double>(workload.steps)));
} catch (const std::exception& error) {
  std::cerr << levin::message_of(error) << '\n';
  return 1;
}
