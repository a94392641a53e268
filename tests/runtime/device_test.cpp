#include <levin/runtime/device.h>

#include "support/testing.h"

using namespace testing;

TEST_CASE("each rank takes the GPU of its number, or fails") {
  const Options place = json(R"({"accelerator": 0})")["accelerator"];
  const auto chosen = [&](const char* accelerator, int gpus, int local_rank) {
    return levin::detail::choose_device(accelerator, place, gpus, local_rank)
        .str();
  };

  CHECK(chosen("auto", 0, 3) == "cpu");
  CHECK(chosen("auto", 2, 0) == "cuda:0");
  CHECK(chosen("gpu", 2, 1) == "cuda:1");
  CHECK_THROWS_WITH(chosen("auto", 2, 2),
                    ContainsSubstring("needs CUDA device 2, but found 2"));
}

// The program is shown no GPU, so that this also runs on a machine with one.
TEST_CASE("asking for a device that is not there is an error") {
  const TempDir root;
  const auto fit_on = [&](const std::string& accelerator) {
    return run({"/usr/bin/env",
                "CUDA_VISIBLE_DEVICES=", build_dir() / "tests/noisy_run", "fit",
                "--trainer.max_steps=1", "--trainer.accelerator=" + accelerator,
                "--trainer.default_root_dir=" + root.path().string()});
  };

  for (const char* accelerator : {"cuda", "gpu"}) {
    const auto refused = fit_on(accelerator);
    CHECK(refused.status == 1);
    CHECK_THAT(refused.err,
               ContainsSubstring(
                   "trainer.accelerator: needs CUDA device 0, but found 0"));
    CHECK(fs::is_empty(root.path()));
  }
  CHECK(fit_on("auto").status == 0);
}
