#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <levin/distributed/collectives.h>

namespace levin::detail {

/// This process's rank in a job, and the address of the job's store.
struct RankInfo {
  int rank = 0;
  int size = 1;
  std::optional<int> local_rank{};

  /// The store is this file if it is set, and otherwise a TCP store at the
  /// host's port.
  std::string file{};
  std::string host{};
  uint16_t port = 0;
  bool is_port_served_by_launcher = false;

  /// Tells this job apart from an earlier one that used the same store.
  std::string job{};
};

struct Rendezvous {
  RankInfo rank_info;

  /// How long to wait for another rank, now and in each collective.
  std::chrono::milliseconds timeout;

  /// Called while waiting for the others. It throws if one will never come.
  std::function<void()> watch{};

  /// Called once, if the group fails or is abandoned.
  std::function<void()> on_failure{};
};

/// Connects to the job's other processes. Each call makes new connections, so
/// all ranks must call it equally often.
LEVIN_API std::shared_ptr<Collectives> connect(const Rendezvous& rendezvous);

}  // namespace levin::detail
