// What the simulated accelerator counts, asked of CUDA itself.
#include <c10/cuda/CUDAFunctions.h>

#include "simulated_device/everything_on.h"
#include "support/operators.h"

using namespace testing;

namespace {

/// How often CUDA's LibTorch made the host wait during `work`.
int waits_in(const std::function<void()>& work) {
  struct Counter : c10::WarningHandler {
    void process(const c10::Warning& warning) override {
      waits += warning.msg().find("synchronizing") != std::string::npos ? 1 : 0;
    }
    int waits = 0;
  } counter;

  const c10::WarningUtils::WarningHandlerGuard handler(&counter);
  auto& state = c10::cuda::warning_state();
  state.set_sync_debug_mode(c10::cuda::SyncDebugMode::L_WARN);
  work();
  state.set_sync_debug_mode(c10::cuda::SyncDebugMode::L_DISABLED);
  return counter.waits;
}

}  // namespace

TEST_CASE("on CUDA, only a step that writes a log row waits") {
  if (!torch::cuda::is_available()) {
    SKIP("there is no GPU");
  }
  const char* mode = GENERATE("false", "strict");
  CAPTURE(mode);
  Session<> session(with_everything_on().with("trainer.compile", mode),
                    log_in_step);
  session.train(10);

  CHECK(waits_in([&] { session.losses.back().item(); }) == 1);
  for (int step = 10; step < 30; ++step) {
    CAPTURE(step);
    CHECK(waits_in([&] { session.train(1); }) == (step % 10 == 9 ? 1 : 0));
  }
}

TEST_CASE("on CUDA, a replay's calls do not grow with the model's depth") {
  if (!torch::cuda::is_available()) {
    SKIP("there is no GPU");
  }
  const auto calls = [](const char* mode, int depth) {
    Session<> session(quiet().with("trainer.compile", mode), with_depth(depth));
    session.train(12);
    return operators_in([&] { session.train(1); });
  };
  CHECK(calls("false", 30) > calls("false", 1));
  CHECK(calls("strict", 30) == calls("strict", 1));
}
