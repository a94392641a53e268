#include <levin/train/callback_list.h>

namespace levin::detail {

void CallbackList::add(Instance instance) {
  add(instance.label(), std::static_pointer_cast<Callback>(instance.plugin()));
  members_.back().instance = std::move(instance);
}

void CallbackList::add(std::string label, std::shared_ptr<Callback> callback) {
  if (auto* monitor = dynamic_cast<Monitor*>(callback.get())) {
    monitors_.push_back(monitor);
  }
  members_.push_back({.label = std::move(label),
                      .callback = std::move(callback),
                      .instance = std::nullopt});
}

void CallbackList::save(StateDict& state) const {
  for (const Member& member : members_) {
    if (member.instance) {
      member.instance->save(state);
    } else {
      StateDict own;
      member.callback->save(own);
      state.insert(member.label + "/", own);
    }
  }
}

void CallbackList::load(const StateDict& state) const {
  for (const Member& member : members_) {
    if (member.instance) {
      member.instance->load(state);
    } else if (const auto own = state.under(member.label + "/"); !own.empty()) {
      member.callback->load(own);
    }
  }
}

}  // namespace levin::detail
