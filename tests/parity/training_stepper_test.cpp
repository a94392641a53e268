#include <levin/parity.h>

#include "support/testing.h"

using namespace testing;
using levin::ModelFactory;
using levin::ParityError;
using levin::TrainingStepper;

namespace {

using Twist = std::function<Tensor(const Tensor&)>;

/// The output is twist(w * x), with w at 0, and the loss is its sum.
ModelFactory scalar_with(const Twist& twist) {
  return [twist] {
    auto model = std::make_shared<Scalar>();
    model->step = [twist, w = model->w](const Batch& batch) {
      const auto output = twist(w * batch["x"]);
      return Step{.loss = output.sum(), .output = output};
    };
    return model;
  };
}

Tensor unchanged(const Tensor& x) {
  return x;
}

Batch two_by_two() {
  return {{"x", numbers("[[1, 2], [3, 4]]")}};
}

class Noisy : public levin::Module {
 public:
  explicit Noisy(double momentum = 0.1)
      : net_(register_module(
            "net",
            torch::nn::Sequential(
                torch::nn::Linear(torch::nn::LinearOptions(64, 32).bias(false)),
                torch::nn::BatchNorm1d(
                    torch::nn::BatchNorm1dOptions(32).momentum(momentum)),
                torch::nn::Dropout(0.5), torch::nn::Linear(32, 10)))) {}

  Step training_step(const Batch& batch) override {
    const auto logits = net_->forward(batch["x"]);
    return {.loss = torch::cross_entropy_loss(logits, batch["y"]),
            .output = logits};
  }

 private:
  torch::nn::Sequential net_;
};

}  // namespace

TEST_CASE("two copies with dropout and batch norm stay together") {
  const Batch batch = digits();
  TrainingStepper stepper([] { return std::make_shared<Noisy>(); },
                          {.reference = {.dtype = torch::kDouble},
                           .candidate = {.dtype = torch::kDouble}});
  CHECK_NOTHROW(stepper.run(4, batch));
  CHECK_NOTHROW(stepper.run_inference(batch));

  const auto& module = stepper.candidate().as_module();
  CHECK(module.is_training());
  CHECK(module.named_buffers()["net.1.num_batches_tracked"].item<int>() == 4);
  CHECK(module.parameters().front().scalar_type() == torch::kDouble);
}

TEST_CASE("each side has its own Adam at 0.001, which lasts between calls") {
  TrainingStepper stepper(scalar_with(unchanged));
  stepper.run(1, two_by_two());
  const auto& model = dynamic_cast<Scalar&>(stepper.candidate());
  CHECK(model.value() == near(-0.001, 1e-10));

  // After gradients of 10 and -10 the mean is -10 / 19, and the root is 10.
  stepper.run(1, {{"x", numbers("[-10]")}});
  CHECK(model.value() == near(-0.001 + (0.001 / 19), 1e-10));

  const auto timings = stepper.benchmark(3, two_by_two());
  CHECK(timings.reference_seconds > 0);
  CHECK(timings.candidate_seconds > 0);
  CHECK_NOTHROW(stepper.run(1, two_by_two()));
}

TEST_CASE("a failure names the first step, tensor and index, and both values") {
  const Twist late = [calls = std::make_shared<int>()](const Tensor& x) {
    return ++*calls < 3 ? x : x + numbers("[[0, 0], [0.5, 0.5]]");
  };
  TrainingStepper stepper(scalar_with(unchanged), scalar_with(late),
                          {.optimizer = "sgd", .lr = 0.1});
  CHECK_THROWS_WITH(
      stepper.run(4, two_by_two()),
      "step 2: the output differs at [1, 0]: reference -6, candidate -5.5 "
      "(2 of 4 values are beyond rtol 1e-07 and atol 1e-07)");
}

TEST_CASE("a wrong gradient fails, though Adam would take the same step") {
  const Twist doubled = [](const Tensor& x) { return (2 * x) - x.detach(); };
  TrainingStepper stepper(scalar_with(unchanged), scalar_with(doubled));
  CHECK_THROWS_WITH(
      stepper.run(4, two_by_two()),
      ContainsSubstring(
          "step 0: the gradient of \"w\" differs: reference 10, candidate 20"));
}

TEST_CASE("a wrong buffer fails") {
  TrainingStepper stepper([] { return std::make_shared<Noisy>(0.1); },
                          [] { return std::make_shared<Noisy>(0.2); },
                          {.candidate = {}});
  CHECK_THROWS_WITH(
      stepper.run(1, digits()),
      ContainsSubstring(
          "step 0: the buffer \"net.1.running_mean\" differs at [0]"));
}

TEST_CASE("a NaN fails, unless it is allowed on both sides") {
  const auto model = scalar_with(unchanged);
  const Batch batch = {{"x", torch::tensor({1.0, NAN + 0.0}, torch::kDouble)}};
  CHECK_THROWS_WITH(
      TrainingStepper(model, {.equal_nan = true}).run(1, batch),
      "step 0: the reference's output is nan at [1], expected a finite value");
  CHECK_THROWS_WITH(
      TrainingStepper(model, {.enable_fp_exception = false}).run(1, batch),
      ContainsSubstring("differs at [1]: reference nan, candidate nan"));
  CHECK_NOTHROW(
      TrainingStepper(model, {.equal_nan = true, .enable_fp_exception = false})
          .run(2, batch));

  const auto root = scalar_with([](const Tensor& x) { return x.sqrt(); });
  CHECK_THROWS_WITH(
      TrainingStepper(model, root).run(1, two_by_two()),
      ContainsSubstring("the candidate's gradient of \"w\" is inf"));
}

TEST_CASE("separate batches are compared on the rows that both have") {
  TrainingStepper stepper(scalar_with(unchanged));
  const Batch padded = {{"x", numbers("[[1, 2], [3, 4], [0, 0]]")}};
  CHECK_NOTHROW(stepper.run(2, two_by_two(), padded));

  const Batch swapped = {{"x", numbers("[[3, 4], [1, 2], [0, 0]]")}};
  CHECK_THROWS_WITH(
      stepper.run_inference(two_by_two(), swapped),
      ContainsSubstring("inference: the output differs at [0, 0]"));
}

TEST_CASE("tolerances default by the coarser type") {
  const auto one = torch::ones({2}, torch::kDouble);
  CHECK_THROWS_AS(levin::assert_close(one, one + 1e-6), ParityError);
  CHECK_NOTHROW(levin::assert_close(one, (one + 1e-6).to(torch::kFloat)));
  CHECK_THROWS_AS(levin::assert_close(one, (one + 1e-4).to(torch::kFloat)),
                  ParityError);

  // The relative tolerance is a share of the second argument.
  CHECK_NOTHROW(levin::assert_close(one, one * 2, {.rtol = 0.6, .atol = 0}));
  CHECK_THROWS_AS(levin::assert_close(one * 2, one, {.rtol = 0.6, .atol = 0}),
                  ParityError);
  CHECK_THROWS_WITH(
      levin::assert_close(one.view({2, 1}), one),
      ContainsSubstring("reference float64[2], candidate float64[2, 1]"));
  CHECK_THROWS_AS(levin::assert_close(one, one.to(torch::kLong)), ParityError);
}

TEST_CASE("a comparison that could not fail is refused") {
  const auto model = scalar_with(unchanged);
  const auto shared = model();
  CHECK_THROWS_WITH(TrainingStepper([&] { return std::shared_ptr(shared); }),
                    ContainsSubstring("both sides hold the same \"w\""));
  CHECK_THROWS_WITH(TrainingStepper(model).run(0, two_by_two()),
                    ContainsSubstring("steps is 0"));
  CHECK_THROWS_WITH(TrainingStepper(model, {.rtol = 0.1}),
                    ContainsSubstring("only rtol is set"));
  CHECK_THROWS_WITH(TrainingStepper([] {
                      return std::make_shared<levin::Module>();
                    }).run(1, two_by_two()),
                    ContainsSubstring("no parameters"));
}
