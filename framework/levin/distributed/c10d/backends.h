// The only place that knows Gloo and NCCL by their classes.
#pragma once

#include <chrono>
#include <functional>
#include <string>

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace levin::detail {

using StorePtr = c10::intrusive_ptr<c10d::Store>;
using BackendPtr = c10::intrusive_ptr<c10d::Backend>;

struct Backends {
  BackendPtr cpu;

  /// Null where the CPU's back end carries a device's tensors too.
  BackendPtr device{};

  /// Whether Levin connected them, and not the host program.
  bool made_by_levin = false;
};

/// The ranks that are about to connect, and the store that they share.
struct RendezvousRound {
  StorePtr store;
  int rank;
  int size;
  std::chrono::milliseconds timeout;
};

/// Returns once all ranks have arrived. It calls `watch` while it waits.
void wait_for_all(const RendezvousRound& round,
                  const std::function<void()>& watch);

/// Gloo listens on `address`, or on `interface` if that is not empty.
Backends connect_backends(const RendezvousRound& round,
                          const std::string& address,
                          const std::string& interface);

/// Back ends of the same kind and on the same network, for other ranks.
Backends connect_like(const Backends& model, const RendezvousRound& round);

bool is_gloo(const c10d::Backend& backend);

}  // namespace levin::detail
