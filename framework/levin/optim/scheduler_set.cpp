#include <fmt/format.h>

#include <levin/optim/scheduler_set.h>

namespace levin::detail {

std::string SchedulerSet::name() const {
  std::string name = shared ? shared->config().maker.name : "none";
  for (const auto& [group, scheduler] : of_group) {
    name +=
        fmt::format(" + {} for group {}", scheduler.config().maker.name, group);
  }
  return name;
}

void SchedulerSet::save(StateDict& state) const {
  if (shared) {
    shared->save(state);
  }
  for (const auto& [group, scheduler] : of_group) {
    StateDict own;
    scheduler.save(own);
    state.insert(fmt::format("groups/{}/", group), own);
  }
}

void SchedulerSet::load(const StateDict& state) {
  if (shared) {
    shared->load(state);
  }
  for (auto& [group, scheduler] : of_group) {
    scheduler.load(state.under(fmt::format("groups/{}/", group)));
  }
}

}  // namespace levin::detail
