// The compiled step against LibTorch's stock kernels, on the sweep's models.
#include <levin/parity.h>

#include "support/sweep_models.h"
#include "support/testing.h"

using namespace testing;

namespace {

class SweepClassifier : public levin::Module {
 public:
  explicit SweepClassifier(const sweep::Shape& shape)
      : net_(register_module("net", shape.make())) {}

  Step training_step(const Batch& batch) override {
    ++calls;
    const Tensor scores = net_->forward(batch["x"]);
    return {.loss = torch::cross_entropy_loss(scores, batch["y"]),
            .output = scores};
  }

  int calls = 0;

 private:
  torch::nn::Sequential net_;
};

}  // namespace

TEST_CASE("the sweep's models train as on the stock kernels when compiled") {
  const auto shape = GENERATE(from_range(sweep::shapes()));
  const auto type = GENERATE(torch::kFloat, torch::kDouble);
  CAPTURE(shape.name, type);
  torch::manual_seed(0);
  const double tolerance = type == torch::kFloat ? 2e-5 : 1e-13;
  levin::TrainingStepper stepper(
      [&] { return std::make_shared<SweepClassifier>(shape); },
      {.reference = {.dtype = type},
       .candidate = {.dtype = type, .tuned = true, .compiled = true},
       .optimizer = "sgd",
       .rtol = tolerance,
       .atol = tolerance});

  auto sizes = shape.sample;
  sizes.insert(sizes.begin(), 33);
  for (int step = 0; step < 7; ++step) {
    CHECK_NOTHROW(stepper.run(
        1, {{"x", torch::randn(sizes)}, {"y", torch::randint(2, {33})}}));
  }
  CHECK(dynamic_cast<SweepClassifier&>(stepper.candidate()).calls == 4);
}
