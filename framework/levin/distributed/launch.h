#pragma once

#include <chrono>
#include <optional>

#include <levin/core/group.h>
#include <levin/core/options.h>

namespace levin::detail {

/// The processes of a run, and this one's place among those on its machine.
struct JoinedGroup {
  Group group{};
  int local_rank = 0;

  /// This rank's share of the threads, if other ranks run on the same cores.
  std::optional<int> threads{};
};

/// What the config asks for in the way of processes. Reading it starts nothing.
class Launch {
 public:
  explicit Launch(const Options& trainer);

  /// Joins the run's processes. A group that the host program hands in wins,
  /// then a launcher's, and only then does "devices" start any.
  JoinedGroup join(std::optional<Group> own_group) const;

 private:
  Group join_local_processes() const;

  Options devices_;
  int device_count_;
  std::chrono::milliseconds timeout_;
};

}  // namespace levin::detail
