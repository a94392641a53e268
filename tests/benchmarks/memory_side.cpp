// Levin's side of memory_study.py: bench_memory CASE_JSON
#include <iostream>

#include <fmt/ranges.h>

#include "studies/cost.h"

namespace {

namespace nn = torch::nn;

constexpr int64_t kWidth = 512;

class Encoder : public levin::Module {
 public:
  Encoder() {
    for (int i = 0; i < 12; ++i) {
      layers_.push_back(register_module(
          std::to_string(i), nn::TransformerEncoderLayer(kWidth, /*nhead=*/8)));
    }
  }

  levin::Step training_step(const levin::Batch& batch) override {
    torch::Tensor hidden = batch["x"].transpose(0, 1);
    for (nn::TransformerEncoderLayer& layer : layers_) {
      hidden = recomputes ? levin::recomputed(layer, hidden) : layer(hidden);
    }
    return {.loss = (hidden - batch["x"].transpose(0, 1)).square().mean()};
  }

  bool recomputes = false;

 private:
  std::vector<nn::TransformerEncoderLayer> layers_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    throw levin::Error("expected a case. Use ./dev bench memory");
  }
  const levin::Options given = levin::Options::parse(argv[1]);
  const levin::Options config =
      levin::Options::parse(R"({"seed": 0, "trainer": {"accelerator": "cpu"}})")
          .with("trainer.devices", given["ranks"].to_json())
          .with("trainer.shard_optimizer", given["shards"].to_json())
          .with("optimizer.name", given.get<std::string>("optimizer"));

  Encoder model;
  levin::Stepper stepper(model, config);
  const levin::Batch batch = {
      {"x", torch::randn({given.get<int64_t>("rows"),
                          given.get<int64_t>("tokens"), kWidth})}};

  std::vector<double> seconds;
  for (const char step : given.get<std::string>("steps")) {
    model.recomputes = step == 'r';
    seconds.push_back(bench::seconds_of([&] { stepper.step(batch); }));
  }
  if (given.get<bool>("saves")) {
    stepper.save("memory.ckpt");
  }

  const levin::Group& group = stepper.run().group();
  const torch::Tensor peak = torch::tensor(bench::megabytes("VmHWM:"));
  group.all_reduce(peak, levin::Reduction::kMax);
  if (group.rank() == 0) {
    fmt::print("{} {}\n", peak.item<double>(), fmt::join(seconds, " "));
  }
} catch (const std::exception& error) {
  std::cerr << levin::message_of(error) << '\n';
  return 1;
}
