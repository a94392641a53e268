#pragma once

#include <optional>

#include <levin/core/group.h>
#include <levin/core/options.h>

namespace levin::detail {

/// The processes of a run, and this one's place among those on its machine.
struct Membership {
  Group group{};
  int local_rank = 0;
  int local_size = 1;
};

/// What the config asks for in the way of processes. Reading it starts nothing.
class Launch {
 public:
  explicit Launch(const Options& trainer);

  /// Joins the run's processes. A group that the host program hands in wins.
  Membership join(std::optional<Group> own_group) const;

 private:
  Options devices_;
  int device_count_;
};

}  // namespace levin::detail
