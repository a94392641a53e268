// What the shipped optimizers cost a device.
#include "simulated_device/counts.h"
#include "support/testing.h"

using namespace testing;

TEST_CASE("no optimizer waits to learn whether float16 has overflowed") {
  const std::string optimizer = GENERATE(
      R"({"name": "rmsprop", "options": {"momentum": 0.5, "centered": true}})",
      R"({"name": "adagrad", "options": {"lr_decay": 0.1}})",
      R"({"name": "lion", "options": {"weight_decay": 0.1}})",
      R"({"name": "muon"})");
  CAPTURE(optimizer);
  Scalar model;
  model.w.set_data(torch::ones({2, 3}));
  levin::Stepper stepper(
      model, quiet(R"({"trainer": {"precision": "16-mixed"}})")
                 .with("optimizer", optimizer)
                 .with("trainer.compile", GENERATE("false", "strict")));
  const Batch small = {{"x", torch::full({2, 3}, 0.5, device())}};
  const Batch overflowing = {{"x", torch::full({2, 3}, 1e36, device())}};
  for (int step = 0; step < 20; ++step) {
    stepper.step(small);
  }

  for (const bool overflows : {true, false}) {
    const Tensor before = model.w.detach().clone();
    const auto counts = simulated::counts_of(
        [&] { stepper.step(overflows ? overflowing : small); });
    CHECK(counts.read_backs == 0);
    CHECK(counts.blocking_uploads == 0);
    CHECK((gap(model.w, before) == 0) == overflows);
  }
}
