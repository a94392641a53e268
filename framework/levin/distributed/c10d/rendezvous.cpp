#include <map>
#include <mutex>

#include <fmt/format.h>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include <levin/core/error.h>
#include <levin/distributed/addresses.h>
#include <levin/distributed/blocked_signals.h>
#include <levin/distributed/c10d/transport.h>
#include <levin/distributed/rendezvous.h>
#include <levin/support/env.h>

namespace levin::detail {
namespace {

StorePtr open_store(const RankInfo& info, const std::string& own_address,
                    std::chrono::milliseconds timeout) {
  if (!info.file.empty()) {
    auto store = c10::make_intrusive<c10d::FileStore>(info.file, info.size);
    store->setTimeout(timeout);
    return store;
  }

  c10d::TCPStoreOptions options{
      .port = info.port,
      .isServer = info.rank == 0 && !info.is_port_served_by_launcher,
      .waitWorkers = false,
      .timeout = timeout};
  if (!options.isServer) {
    wait_for_port(info.host, info.port, timeout);
  } else if (is_loopback(own_address) &&
             (info.host == "localhost" || is_loopback(info.host))) {
    // By itself the store would listen on every interface.
    options.masterListenFd = bind_port(own_address, info.port);
  }
  const BlockedSignals blocked;
  return c10::make_intrusive<c10d::TCPStore>(info.host, options);
}

/// A store is kept until the program ends, because later Trainers use it too.
/// Each rendezvous gets a key prefix of its own.
StorePtr store_for_next_round(const Rendezvous& rendezvous,
                              const std::string& own_address) {
  struct Place {
    StorePtr store;
    int rounds = 0;
  };
  static std::mutex mutex;
  static std::map<std::string, Place> places;

  const RankInfo& info = rendezvous.rank_info;
  const std::scoped_lock lock(mutex);
  Place& place =
      places[fmt::format("{}{}:{}", info.file, info.host, info.port)];
  if (!place.store) {
    place.store = open_store(info, own_address, rendezvous.timeout);
  }
  return c10::make_intrusive<c10d::PrefixStore>(
      fmt::format("levin/{}/{}", info.job, place.rounds++), place.store);
}

}  // namespace

std::shared_ptr<Collectives> connect(const Rendezvous& rendezvous) {
  const RankInfo& info = rendezvous.rank_info;
  const bool is_local = !info.file.empty();
  try {
    std::string address =
        is_local ? "127.0.0.1" : own_address_towards(info.host);
    const RendezvousRound round{
        .store = store_for_next_round(rendezvous, address),
        .rank = info.rank,
        .size = info.size,
        .timeout = rendezvous.timeout};

    // Debian maps a machine's own name to a loopback address. The head node
    // then learns its real one from the ranks that have reached it by that.
    if (!is_loopback(address)) {
      round.store->set("head", address_of(info.host));
    }
    wait_for_all(round, rendezvous.watch);
    if (is_loopback(address) && round.store->check({"head"})) {
      address = own_address_towards(round.store->get_to_str("head"));
    }

    const std::string interfaces =
        is_local ? "" : env_variable("GLOO_SOCKET_IFNAME").value_or("");
    return std::make_shared<C10dCollectives>(
        connect_backends(round, address,
                         interfaces.substr(0, interfaces.find(','))),
        round.store, rendezvous.on_failure);
  } catch (const std::exception& error) {
    throw Error(fmt::format(
        "rank {} cannot meet the others{}: {}", info.rank,
        is_local ? "" : fmt::format(" at {}:{}", info.host, info.port),
        message_of(error)));
  }
}

}  // namespace levin::detail
