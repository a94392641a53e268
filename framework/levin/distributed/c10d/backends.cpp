#include <atomic>
#include <cstdlib>
#include <future>
#include <thread>

#include <c10/util/ScopeExit.h>
#include <c10/util/env.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#ifdef LEVIN_HAS_NCCL
#include <torch/csrc/cuda/nccl.h>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#endif

#include <levin/core/error.h>
#include <levin/distributed/addresses.h>
#include <levin/distributed/blocked_signals.h>
#include <levin/distributed/c10d/backends.h>

namespace levin::detail {
namespace {

using Gloo = c10d::ProcessGroupGloo;

StorePtr part_of(const RendezvousRound& round, const char* name) {
  return c10::make_intrusive<c10d::PrefixStore>(name, round.store);
}

#ifdef LEVIN_HAS_NCCL
/// The layout of ProcessGroupNCCL depends on the version of nccl.h, so another
/// header than LibTorch's own would corrupt memory.
void check_nccl_version() {
  const uint64_t version = torch::cuda::nccl::version();
  const uint64_t major = version >> 32;
  const uint64_t minor = (version >> 16) & 0xffff;
  if (major != NCCL_MAJOR || minor != NCCL_MINOR) {
    throw Error(fmt::format(
        "Levin was built with the nccl.h of NCCL {}.{}, but LibTorch with that "
        "of {}.{}. Build Levin with -DLEVIN_NCCL_HEADERS=<its folder>",
        NCCL_MAJOR, NCCL_MINOR, major, minor));
  }
}
#endif

BackendPtr connect_nccl([[maybe_unused]] const RendezvousRound& round) {
#ifdef LEVIN_HAS_NCCL
  if (at::getNumGPUs() > 0) {
    check_nccl_version();
    const auto options = c10d::ProcessGroupNCCL::Options::create();
    // NCCL's watchdog ends the process, so Gloo must time out first and throw.
    options->timeout = round.timeout + std::chrono::minutes(1);
    return c10::make_intrusive<c10d::ProcessGroupNCCL>(
        part_of(round, "nccl"), round.rank, round.size, options);
  }
#endif
  return nullptr;
}

/// c10d's flight recorder keeps notes on Gloo's last 2,000 collectives. Older
/// glibc puts each new note beside oneDNN's freed workspace, which it then
/// cannot use again, so a rank would grow by hundreds of MB. The first back end
/// of a process reads the recorder's size, and only from the environment.
BackendPtr without_flight_recorder(c10::function_ref<BackendPtr()> make) {
  constexpr const char* kSize = "TORCH_FR_BUFFER_SIZE";
  static std::atomic_flag has_been_read;
  if (has_been_read.test_and_set() || c10::utils::has_env(kSize)) {
    return make();
  }
  c10::utils::set_env(kSize, "0");
  const auto put_back = c10::make_scope_exit([] { ::unsetenv(kSize); });
  return make();
}

Backends connect_on(const RendezvousRound& round,
                    decltype(Gloo::Options::devices) devices) {
  const auto options = Gloo::Options::create(round.timeout);
  options->devices = std::move(devices);

  const BlockedSignals blocked;
  const auto make_gloo = [&]() -> BackendPtr {
    return c10::make_intrusive<Gloo>(part_of(round, "gloo"), round.rank,
                                     round.size, options);
  };
  return {.cpu = without_flight_recorder(make_gloo),
          .device = connect_nccl(round),
          .made_by_levin = true};
}

/// Gloo's device thread spins while a sending thread holds their shared lock.
/// If the ranks fill all cores, it would preempt that sender and spin for a
/// whole time slice. So it is started under SCHED_BATCH, where a waking thread
/// preempts no other.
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

std::string missing_ranks(const RendezvousRound& round) {
  std::vector<int> ranks;
  for (int rank = 0; rank < round.size; ++rank) {
    if (!round.store->check({arrival_key(rank)})) {
      ranks.push_back(rank);
    }
  }
  return fmt::format("rank{} {} of {}", ranks.size() == 1 ? "" : "s",
                     fmt::join(ranks, ", "), round.size);
}

}  // namespace

void wait_for_all(const RendezvousRound& round,
                  const std::function<void()>& watch) {
  using std::chrono::steady_clock;
  using namespace std::chrono_literals;
  c10d::Store& store = *round.store;

  const std::string size = std::to_string(round.size);
  if (const auto first = store.compareSet("size", std::string(), size);
      first != size) {
    throw Error(fmt::format("rank {} expects {} ranks, but another expects {}",
                            round.rank, size, first));
  }
  if (store.add(arrival_key(round.rank), 1) > 1) {
    throw Error(fmt::format("two processes claim to be rank {}", round.rank));
  }
  if (store.add("arrivals", 1) == round.size) {
    store.set("complete", std::string("yes"));
  }

  const auto start = steady_clock::now();
  bool has_reported = round.rank != 0;
  while (!store.check({"complete"})) {
    if (watch) {
      watch();
    }
    const auto waited = steady_clock::now() - start;
    if (waited > round.timeout) {
      throw Error(fmt::format("{} did not join within {} s (trainer.timeout)",
                              missing_ranks(round),
                              static_cast<double>(round.timeout / 1ms) / 1e3));
    }
    if (waited > 30s && !std::exchange(has_reported, true)) {
      notice("waiting for " + missing_ranks(round));
    }
    std::this_thread::sleep_for(waited < 1s ? 2ms : 50ms);
  }
}

Backends connect_backends(const RendezvousRound& round,
                          const std::string& address,
                          const std::string& interface) {
  const BlockedSignals blocked;
  if (!interface.empty()) {
    return connect_on(round, {Gloo::createDeviceForInterface(interface)});
  }
  return connect_on(
      round, {is_loopback(address) ? make_loopback_device(address)
                                   : Gloo::createDeviceForHostname(address)});
}

Backends connect_like(const Backends& model, const RendezvousRound& round) {
  const auto options = model.cpu->getBackendOptions();
  return connect_on(round,
                    dynamic_cast<const Gloo::Options&>(*options).devices);
}

bool is_gloo(const c10d::Backend& backend) {
  return backend.getBackendName() == c10d::GLOO_BACKEND_NAME;
}

}  // namespace levin::detail
