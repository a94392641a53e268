#include "support/training.h"

using namespace testing;

namespace {

/// The average of a buffer that is `first` for one step and `later` after it.
Tensor average_of(const Tensor& first, const Tensor& later, int later_steps,
                  const std::string& decay) {
  Scalar model;
  Tensor buffer = model.register_buffer("buffer", first.clone());
  levin::Stepper stepper(
      model, descending(R"({"callbacks": [{"name": "ema", "options": {}}]})")
                 .with("callbacks[0].options.decay", decay));
  const Batch batch = {{"x", numbers("[1]")}};
  stepper.step(batch);
  buffer.copy_(later);
  for (int i = 0; i < later_steps; ++i) {
    stepper.step(batch);
  }
  stepper.finish();
  return buffer.cpu();
}

}  // namespace

TEST_CASE("the average of an infinity is not NaN") {
  const Tensor average = average_of(numbers(R"(["-inf", "inf", 0])"),
                                    numbers(R"(["-inf", 3, 4])"), 1, "0.5");
  CHECK(average.equal(numbers(R"(["-inf", 3, 2])")));
}

TEST_CASE("16-bit weights are averaged in float32") {
  const auto type = GENERATE(torch::kBFloat16, torch::kHalf);
  const Tensor one = torch::ones({1}, type);
  const Tensor average = average_of(one, one * 2, 1000, "0.999");
  CHECK(average.equal(torch::full({1}, 2 - std::pow(0.999, 1000), type)));
}

TEST_CASE("complex weights are averaged") {
  const auto complex = [](const char* real, const char* imaginary) {
    return torch::complex(numbers(real), numbers(imaginary));
  };
  CHECK(average_of(complex("[0]", "[2]"), complex("[4]", "[0]"), 1, "0.5")
            .equal(complex("[2]", "[1]")));
}
