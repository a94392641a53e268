#pragma once

#include <chrono>
#include <optional>

#include <levin/core/group.h>
#include <levin/core/options.h>

namespace levin::detail {

/// The processes of a run, and this one's place among those on its machine.
struct JoinedGroup {
  Group group{};

  /// Its place among the ranks that see the same GPUs. That is its local rank,
  /// unless a launcher has given the ranks GPUs of their own.
  int gpu_rank = 0;

  /// This rank's share of the threads, if other ranks run on the same cores.
  std::optional<int> threads{};
};

struct LaunchOptions {
  /// How many processes to run on this machine, and the place of that key.
  /// Empty stands for one on each GPU, or for as many as a launcher started.
  std::optional<int> devices;
  Options devices_place;

  /// How many GPUs this process may use.
  int gpus;

  std::chrono::milliseconds timeout;
};

/// Joins the run's processes. A group that the host program hands in comes
/// first, and then a launcher's. Only without both does "devices" start any.
JoinedGroup join_group(const LaunchOptions& options,
                       std::optional<Group> own_group);

}  // namespace levin::detail
