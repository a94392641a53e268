// The other tests prove something only if the device is as strict as a GPU.
#include <csignal>

#include <c10/core/Event.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "simulated_device/counts.h"
#include "support/testing.h"

using namespace testing;
using simulated::counts_of;

namespace {

/// The signal that ends a copy of this process which does `work`, or 0.
int signal_of(const std::function<void()>& work) {
  const pid_t child = ::fork();
  if (child == 0) {
    // Catch2 would report the signal, and the kernel would dump a core.
    std::signal(SIGSEGV, SIG_DFL);
    std::signal(SIGABRT, SIG_DFL);
    ::prctl(PR_SET_DUMPABLE, 0);
    work();
    std::_Exit(0);
  }
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

}  // namespace

TEST_CASE("a tensor on another device is refused, except where CUDA takes it") {
  const Tensor x = placed("[1, 2]");
  const auto refusal = ContainsSubstring("on the same device");
  CHECK_THROWS_WITH(x + numbers("[1, 2]"), refusal);
  CHECK_THROWS_WITH(x + x.to(at::Device(device().type(), 1)), refusal);
  CHECK_THROWS_WITH(numbers("1").add_(x[0]), refusal);
  CHECK_THROWS_WITH(torch::stack({x[0], numbers("1")}), refusal);
  CHECK_THROWS_WITH(
      x.clone().uniform_(0, 1, at::detail::getDefaultCPUGenerator()),
      ContainsSubstring("device type for generator"));

  CHECK(gap(x * numbers("3"), numbers("[3, 6]")) == 0);
  CHECK(gap(x.index({torch::tensor({1, 0})}), numbers("[2, 1]")) == 0);
}

TEST_CASE("what would crash with a GPU crashes") {
  const Tensor x = placed("[1]");
  const Tensor index = torch::tensor({5}).to(device());
  CHECK(signal_of([&] { x.item<double>(); }) == 0);
  CHECK(signal_of([&] { std::cout << *x.const_data_ptr<double>(); }) ==
        SIGSEGV);
  CHECK(signal_of([&] { CHECK_THROWS(x.gather(0, index)); }) == SIGABRT);
}

TEST_CASE("a division by a number rounds as CUDA's does") {
  // 49 is the first whole number whose product with its reciprocal is not 1.
  CHECK((placed("49") / 49).item<double>() == 49 * (1.0 / 49));
  CHECK(torch::ones({49}, placed("1").options()).mean().item<double>() < 1);
}

TEST_CASE("each wait for the device is counted") {
  const Tensor x = placed("[1, 0, 2]");
  const Tensor mask = x > 0;
  const std::vector<std::function<void()>> waits = {[&] { x[0].item<double>(); },
                                                    [&] { x.cpu(); },
                                                    [&] { x.nonzero(); },
                                                    [&] { x.masked_select(mask); },
                                                    [&] { x.index({mask}); },
                                                    [&] { x.to(torch::kLong).bincount(); },
                                                    [&] { x.equal(x); },
                                                    [&] { at::accelerator::synchronizeDevice(0); }};
  for (size_t i = 0; i < waits.size(); ++i) {
    CAPTURE(i);
    CHECK(counts_of(waits[i]).read_backs == 1);
  }
  CHECK(counts_of([&] { (x * x).sum(); }).read_backs == 0);

  const Tensor host = numbers("[1]");
  CHECK(counts_of([&] {
          host.to(device(), /*non_blocking=*/true);
        }).blocking_uploads == 1);
  CHECK(counts_of([&] {
          host.pin_memory().to(device(), /*non_blocking=*/true);
        }).blocking_uploads == 0);
}

TEST_CASE("an asynchronous copy to the host arrives when it is waited for") {
  const Tensor x = placed("[7]");
  const Tensor host = numbers("[0]").pin_memory();
  c10::Event arrival(device().type());

  CHECK(counts_of([&] { host.copy_(x, /*non_blocking=*/true); }).read_backs ==
        0);
  arrival.record(at::accelerator::getCurrentStream(0));
  CHECK(host.item<double>() == 0);
  CHECK(counts_of([&] { arrival.synchronize(); }).read_backs == 1);
  CHECK(host.item<double>() == 7);
}

TEST_CASE("an operator on a list is one call, and a view is none") {
  const std::vector weights = {placed("[1]"), placed("[2, 3]")};
  CHECK(counts_of([&] { weights[1].view({2, 1}).t()[0]; }).calls == 0);
  CHECK(counts_of([&] { at::_foreach_mul_(weights, 2); }).calls == 1);
  CHECK(counts_of([&] { at::_foreach_norm(weights); }).calls == 1);
  CHECK(gap(weights[1], numbers("[4, 6]")) == 0);
}

TEST_CASE("a fused step removes the loss scale, or is skipped on the device") {
  const auto floats = [](const char* text) {
    return placed(text).to(torch::kFloat);
  };
  const auto weight_after = [&](const char* gradient) {
    const std::vector weights = {floats("[1]")};
    const std::vector gradients = {floats(gradient)};
    Tensor found_inf = floats("0");
    const Tensor one = floats("1");
    const Tensor scale = floats("4");

    const auto counts = counts_of([&] {
      at::_amp_foreach_non_finite_check_and_unscale_(gradients, found_inf, one);
      at::_fused_sgd_(weights, gradients, {}, /*weight_decay=*/0,
                      /*momentum=*/0, /*lr=*/1.0, /*dampening=*/0,
                      /*nesterov=*/false, /*maximize=*/false,
                      /*is_first_step=*/false, scale, found_inf);
    });
    CHECK(counts.calls == 2);
    CHECK(counts.read_backs == 0);
    return weights[0].item<double>();
  };
  CHECK(weight_after("[12]") == 1 - 3);
  CHECK(weight_after(R"(["inf"])") == 1);
}

TEST_CASE("the device draws from a generator of its own") {
  torch::manual_seed(1);
  const Tensor on_the_cpu = torch::rand({9});

  torch::manual_seed(1);
  at::Generator generator = at::globalContext().defaultGenerator(device());
  generator.set_current_seed(1);
  CHECK(gap(torch::rand({9}, device()), on_the_cpu) > 0);
  torch::dropout(placed("[1, 2]"), 0.5, /*train=*/true);
  CHECK(torch::rand({9}).equal(on_the_cpu));
}
