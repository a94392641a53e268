#include <map>
#include <mutex>

#include <fmt/format.h>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include <levin/core/error.h>
#include <levin/core/variables.h>
#include <levin/distributed/addresses.h>
#include <levin/distributed/blocked_signals.h>
#include <levin/distributed/c10d/transport.h>
#include <levin/distributed/rendezvous.h>

namespace levin::detail {
namespace {

StorePtr open_store(const Seat& seat, const std::string& own_address,
                    std::chrono::milliseconds timeout) {
  if (!seat.file.empty()) {
    auto store = c10::make_intrusive<c10d::FileStore>(seat.file, seat.size);
    store->setTimeout(timeout);
    return store;
  }

  c10d::TCPStoreOptions options{
      .port = seat.port,
      .isServer = seat.rank == 0 && !seat.is_port_served_by_launcher,
      .waitWorkers = false,
      .timeout = timeout};
  if (!options.isServer) {
    wait_for_port(seat.host, seat.port, timeout);
  } else if (is_loopback(own_address) &&
             (seat.host == "localhost" || is_loopback(seat.host))) {
    // By itself the store would listen on every interface.
    options.masterListenFd = bind_port(own_address, seat.port);
  }
  const BlockedSignals blocked;
  return c10::make_intrusive<c10d::TCPStore>(seat.host, options);
}

/// A store is kept until the program ends, for the Trainers after this one.
/// Each of their meetings gets a part of its own.
StorePtr next_meeting_store(const Rendezvous& rendezvous,
                            const std::string& own_address) {
  struct Place {
    StorePtr store;
    int meetings = 0;
  };
  static std::mutex mutex;
  static std::map<std::string, Place> places;

  const Seat& seat = rendezvous.seat;
  const std::scoped_lock lock(mutex);
  Place& place =
      places[fmt::format("{}{}:{}", seat.file, seat.host, seat.port)];
  if (!place.store) {
    place.store = open_store(seat, own_address, rendezvous.timeout);
  }
  return c10::make_intrusive<c10d::PrefixStore>(
      fmt::format("levin/{}/{}", seat.job, place.meetings++), place.store);
}

}  // namespace

std::shared_ptr<Collectives> connect(const Rendezvous& rendezvous) {
  const Seat& seat = rendezvous.seat;
  const bool is_local = !seat.file.empty();
  try {
    const std::string address =
        is_local ? "127.0.0.1" : own_address_towards(seat.host);
    const Meeting meeting{.store = next_meeting_store(rendezvous, address),
                          .rank = seat.rank,
                          .size = seat.size,
                          .timeout = rendezvous.timeout};
    wait_for_all(meeting, rendezvous.watch);

    const std::string interfaces =
        is_local ? "" : variable("GLOO_SOCKET_IFNAME").value_or("");
    return std::make_shared<C10dCollectives>(
        connect_backends(meeting, address,
                         interfaces.substr(0, interfaces.find(','))),
        meeting.store, rendezvous.on_failure);
  } catch (const std::exception& error) {
    throw Error(fmt::format(
        "rank {} cannot meet the others{}: {}", seat.rank,
        is_local ? "" : fmt::format(" at {}:{}", seat.host, seat.port),
        message_of(error)));
  }
}

}  // namespace levin::detail
