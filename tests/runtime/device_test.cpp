#include <levin/runtime/device.h>

#include "support/testing.h"

using namespace testing;

TEST_CASE("each rank takes the GPU of its number, or fails") {
  const Options place = json(R"({"accelerator": 0})")["accelerator"];
  const auto chosen = [&](const char* accelerator, int gpus, int local_rank) {
    return levin::detail::choose_device(accelerator, place, {.count = gpus},
                                        local_rank)
        .str();
  };

  CHECK(chosen("auto", 0, 3) == "cpu");
  CHECK(chosen("auto", 2, 0) == "cuda:0");
  CHECK(chosen("gpu", 2, 1) == "cuda:1");
  CHECK_THROWS_WITH(chosen("auto", 2, 2),
                    ContainsSubstring("needs GPU 2, but found 2"));
}

// The program is shown no GPU, so that this also runs on a machine with one.
TEST_CASE("asking for a device that is not there is an error") {
  const TempDir root;
  const auto fit_on = [&](const std::string& accelerator) {
    return run({"/usr/bin/env", "CUDA_VISIBLE_DEVICES=", "SIMULATED_DEVICES=0",
                build_dir() / "tests/noisy_run", "fit", "--trainer.max_steps=1",
                "--trainer.accelerator=" + accelerator,
                "--trainer.default_root_dir=" + root.path().string()});
  };

  for (const char* accelerator : {"cuda", "gpu"}) {
    const auto refused = fit_on(accelerator);
    CHECK(refused.status == 1);
    CHECK_THAT(refused.err, ContainsSubstring("trainer.accelerator") &&
                                ContainsSubstring("found no such GPU"));
    CHECK(fs::is_empty(root.path()));
  }
  CHECK(fit_on("auto").status == 0);
}

TEST_CASE("a run is on the accelerator if there is one, unless it says cpu") {
  for (const auto& [config, wanted] :
       {std::pair(quiet(), device()),
        std::pair(on_cpu(quiet()), at::Device(at::kCPU))}) {
    levin::Trainer trainer(config);
    CHECK(trainer.device() == wanted);

    std::optional<at::Device> device_of_batch;
    Scalar model;
    model.step = [&](const Batch& batch) {
      device_of_batch = batch["x"].device();
      return Step{.loss = model.w * 1};
    };
    trainer.fit(model, loader_of("[1]"));
    CHECK(device_of_batch == wanted);
    CHECK(model.w.device() == wanted);
  }
}

TEST_CASE("the seed decides the device's random numbers") {
  const auto draws = [](const char* seed) {
    const levin::Trainer trainer(quiet().with("seed", seed));
    return torch::rand({4}, trainer.device());
  };
  CHECK(draws("1").equal(draws("1")));
  CHECK_FALSE(draws("1").equal(draws("2")));
}

TEST_CASE(
    "large batches arrive whole, though their memory is refilled at once") {
  // Four MiB are enough to travel on a stream of their own.
  Tensor x = torch::empty({1 << 20});
  x = device().is_cpu() ? x : x.pin_memory();
  Scalar model;
  levin::Stepper stepper(
      model, quiet(R"({"optimizer": {"name": "sgd", "options": {"lr": 1}}})"));
  for (int value = 1; value <= 100; ++value) {
    stepper.step({{"x", x.fill_(value)}});
  }
  CHECK(model.value() == near(-5050));
}

TEST_CASE("on the CPU, all devices are one process") {
  const std::string devices = GENERATE("auto", "-1");
  CHECK(levin::Trainer(on_cpu(quiet()).with("trainer.devices", devices))
            .group()
            .size() == 1);
}

TEST_CASE("a wrong value of devices is refused at its place") {
  const auto [devices, message] = GENERATE(table<std::string, std::string>(
      {{"0", "trainer.devices: expected a number of processes"},
       {"-2", "trainer.devices: expected"},
       {"all", "trainer.devices: expected"},
       {"[]", "found an empty list"},
       {"[0, -1]", "trainer.devices[1]: expected"},
       {"[1, 1]", "trainer.devices[1]: GPU 1 is in the list twice"},
       {"[0]", "lists GPU 0, but the run is on the CPU"}}));
  CHECK_THROWS_WITH(
      levin::Trainer(on_cpu(quiet()).with("trainer.devices", devices)),
      ContainsSubstring(message));
}
