// OpenMP may start fewer threads than it was asked for.
#include <levin/runtime/onednn.h>

#include "support/testing.h"

using namespace testing;

TEST_CASE("a step on eight threads computes what float64 does") {
  const auto products = [](at::ScalarType type) {
    torch::manual_seed(0);
    const auto images = torch::randn({8, 16, 12, 12}).to(type);
    const auto filters = torch::randn({32, 16, 3, 3}).to(type).requires_grad_();
    const auto features = torch::conv2d(images, filters);
    features.sum().backward();
    const auto tall = torch::randn({167, 300}).to(type);
    return std::vector{features.detach(), filters.grad(), tall.mm(tall.t())};
  };
  const auto exact = products(torch::kDouble);

  Scalar model;
  model.step = [&](const Batch&) {
    const auto rounded = products(torch::kFloat);
    for (size_t i = 0; i < exact.size(); ++i) {
      CAPTURE(i);
      CHECK(gap(rounded[i], exact[i]) < 1e-2);
    }
    return Step{.loss = model.w * 1};
  };
  const int threads = at::get_num_threads();
  levin::Trainer(on_cpu(quiet(R"({"trainer": {"threads": 8}})"))
                     .with("trainer.tuned", GENERATE("true", "false"))
                     .with("trainer.matmul",
                           levin::detail::has_onednn() ? "onednn" : "stock"))
      .fit(model, loader_of("[1]"));

  CHECK(model.value() != 0);
  CHECK(at::get_num_threads() == threads);
}

TEST_CASE("it does so too when OpenMP holds threads back") {
  const std::string limit =
      GENERATE("OMP_THREAD_LIMIT=1", "OMP_THREAD_LIMIT=3", "OMP_DYNAMIC=true",
               "OMP_MAX_ACTIVE_LEVELS=0", "KMP_LIBRARY=serial");
  const auto outcome = run({"env", limit, build_dir() / "tests/test_runtime",
                            "a step on eight threads*"});
  INFO(limit << "\n" << outcome.out);
  CHECK(outcome.status == 0);
}
