#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <levin/optim/scheduler.h>

namespace levin::detail {

/// An optimizer's schedulers: those of single parameter groups, and one that
/// the other groups share.
struct SchedulerSet {
  std::optional<Scheduler> shared;
  std::map<size_t, Scheduler> of_group;

  bool steers(size_t group) const { return shared || of_group.contains(group); }

  template <typename Action>
  void for_each(const Action& action) {
    if (shared) {
      action(*shared);
    }
    for (auto& entry : of_group) {
      action(entry.second);
    }
  }

  /// Such as "cosine", or "cosine + step for group 1".
  std::string name() const;

  void save(StateDict& state) const;
  void load(const StateDict& state);
};

}  // namespace levin::detail
