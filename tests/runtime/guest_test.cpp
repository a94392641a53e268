// Runs that overlap in time leave the process as they found it.
#include <latch>
#include <thread>

#include "support/training.h"

using namespace testing;

namespace {

auto settings_of_process() {
  return std::tuple(at::get_num_threads(),
                    at::globalContext().deterministicAlgorithms(),
                    torch::autograd::AnomalyMode::is_enabled(),
                    torch::get_default_dtype_as_scalartype());
}

Options with_every_setting(int threads) {
  return descending(R"({"trainer": {"deterministic": true,
                        "detect_anomaly": true, "precision": "64-true"}})")
      .with("trainer.threads", std::to_string(threads));
}

}  // namespace

TEST_CASE("Steppers may end in the order in which they began") {
  const int threads = at::get_num_threads();
  Scalar first_model;
  Scalar second_model;
  std::optional<levin::Stepper> first(std::in_place, first_model,
                                      with_every_setting(threads + 1));
  std::optional<levin::Stepper> second(std::in_place, second_model,
                                       with_every_setting(threads + 2));
  first.reset();
  CHECK(at::get_num_threads() == threads + 2);
  second.reset();
  CHECK(at::get_num_threads() == threads);
}

TEST_CASE("fits on two threads may end in the order in which they began") {
  const auto before = settings_of_process();
  const int threads = std::get<0>(before);
  std::latch has_first_begun(1);
  std::latch has_second_begun(1);
  std::latch has_first_ended(1);
  auto seen_by_second = before;

  const CapturedErrors notices;
  {
    const std::jthread other([&] {
      has_first_begun.wait();
      Scalar model;
      model.step = [&](const Batch&) {
        has_second_begun.count_down();
        has_first_ended.wait();
        seen_by_second = settings_of_process();
        return Step{.loss = model.w * 1};
      };
      Trainer(with_every_setting(threads + 2)).fit(model, ones(1));
    });

    Scalar model;
    model.step = [&](const Batch&) {
      has_first_begun.count_down();
      has_second_begun.wait();
      return Step{.loss = model.w * 1};
    };
    Trainer(with_every_setting(threads + 1)).fit(model, ones(1));
    has_first_ended.count_down();
  }

  CHECK(seen_by_second == std::tuple(threads + 2, true, true, torch::kDouble));
  CHECK(settings_of_process() == before);
  std::jthread([&] { seen_by_second = settings_of_process(); }).join();
  CHECK(seen_by_second == before);  // a new thread inherits no trace either
  CHECK_THAT(notices.text(),
             ContainsSubstring("share LibTorch's random generator"));
}

TEST_CASE("runs on one thread get no notice about the generator") {
  const CapturedErrors notices;
  Scalar first_model;
  Scalar second_model;
  const levin::Stepper first(first_model, descending());
  const levin::Stepper second(second_model, descending());
  CHECK(notices.text().empty());
}

TEST_CASE("only a seed in the config reseeds the host's generator") {
  torch::manual_seed(5);
  const Tensor untouched = torch::rand({3});
  torch::manual_seed(1);
  const Tensor reseeded = torch::rand({3});

  const auto draws_after = [](const char* seed) {
    torch::manual_seed(5);
    Scalar model;
    const levin::Stepper stepper(model, descending().with("seed", seed));
    return torch::rand({3});
  };
  CHECK(draws_after("null").equal(untouched));
  CHECK(draws_after("1").equal(reseeded));
}
