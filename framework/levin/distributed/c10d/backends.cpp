#include <future>
#include <thread>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#if defined(USE_C10D_NCCL) && __has_include(<nccl.h>)
#define LEVIN_HAS_NCCL
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#endif

#include <levin/core/error.h>
#include <levin/distributed/addresses.h>
#include <levin/distributed/blocked_signals.h>
#include <levin/distributed/c10d/backends.h>

namespace levin::detail {
namespace {

using Gloo = c10d::ProcessGroupGloo;

StorePtr part_of(const Meeting& meeting, const char* name) {
  return c10::make_intrusive<c10d::PrefixStore>(name, meeting.store);
}

BackendPtr connect_nccl([[maybe_unused]] const Meeting& meeting) {
#ifdef LEVIN_HAS_NCCL
  if (at::getNumGPUs() > 0) {
    const auto options = c10d::ProcessGroupNCCL::Options::create();
    // Its watchdog ends the process, so Gloo should have the chance to throw.
    options->timeout = meeting.timeout + std::chrono::minutes(1);
    return c10::make_intrusive<c10d::ProcessGroupNCCL>(
        part_of(meeting, "nccl"), meeting.rank, meeting.size, options);
  }
#endif
  return nullptr;
}

Backends connect_on(const Meeting& meeting,
                    decltype(Gloo::Options::devices) devices) {
  const auto options = Gloo::Options::create(meeting.timeout);
  options->devices = std::move(devices);

  const BlockedSignals blocked;
  return {.cpu = c10::make_intrusive<Gloo>(part_of(meeting, "gloo"),
                                           meeting.rank, meeting.size, options),
          .device = connect_nccl(meeting),
          .are_ours = true};
}

/// A device's thread spins while a sender holds their lock. Where the ranks
/// fill the cores, it would preempt that very sender, and spin for a whole time
/// slice. So it inherits a policy under which waking up preempts nobody.
auto make_loopback_device(const std::string& address) {
  return std::async(std::launch::async,
                    [&] {
                      if (::sched_getscheduler(0) == SCHED_OTHER) {
                        const sched_param no_priority{};
                        ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
                      }
                      return Gloo::createDeviceForHostname(address);
                    })
      .get();
}

std::string arrival_key(int rank) {
  return fmt::format("arrived/{}", rank);
}

std::string absentees(const Meeting& meeting) {
  std::vector<int> ranks;
  for (int rank = 0; rank < meeting.size; ++rank) {
    if (!meeting.store->check({arrival_key(rank)})) {
      ranks.push_back(rank);
    }
  }
  return fmt::format("rank{} {} of {}", ranks.size() == 1 ? "" : "s",
                     fmt::join(ranks, ", "), meeting.size);
}

}  // namespace

void wait_for_all(const Meeting& meeting, const std::function<void()>& watch) {
  using std::chrono::steady_clock;
  using namespace std::chrono_literals;
  c10d::Store& store = *meeting.store;

  const std::string size = std::to_string(meeting.size);
  if (const auto first = store.compareSet("size", std::string(), size);
      first != size) {
    throw Error(fmt::format("rank {} expects {} ranks, but another expects {}",
                            meeting.rank, size, first));
  }
  if (store.add(arrival_key(meeting.rank), 1) > 1) {
    throw Error(fmt::format("two processes claim to be rank {}", meeting.rank));
  }
  if (store.add("arrivals", 1) == meeting.size) {
    store.set("complete", std::string("yes"));
  }

  const auto start = steady_clock::now();
  bool has_spoken = meeting.rank != 0;
  while (!store.check({"complete"})) {
    if (watch) {
      watch();
    }
    const auto waited = steady_clock::now() - start;
    if (waited > meeting.timeout) {
      throw Error(fmt::format(
          "{} did not join within {} s (trainer.timeout)", absentees(meeting),
          static_cast<double>(meeting.timeout / 1ms) / 1e3));
    }
    if (waited > 30s && !std::exchange(has_spoken, true)) {
      notice("waiting for " + absentees(meeting));
    }
    std::this_thread::sleep_for(waited < 1s ? 2ms : 50ms);
  }
}

Backends connect_backends(const Meeting& meeting, const std::string& address,
                          const std::string& interface) {
  const BlockedSignals blocked;
  if (!interface.empty()) {
    return connect_on(meeting, {Gloo::createDeviceForInterface(interface)});
  }
  return connect_on(
      meeting, {is_loopback(address) ? make_loopback_device(address)
                                     : Gloo::createDeviceForHostname(address)});
}

Backends connect_like(const Backends& model, const Meeting& meeting) {
  const auto options = model.cpu->getBackendOptions();
  return connect_on(meeting,
                    dynamic_cast<const Gloo::Options&>(*options).devices);
}

bool is_gloo(const c10d::Backend& backend) {
  return backend.getBackendName() == c10d::GLOO_BACKEND_NAME;
}

}  // namespace levin::detail
