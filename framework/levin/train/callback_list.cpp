#include <algorithm>

#include <c10/util/Type.h>
#include <fmt/format.h>

#include <levin/train/callback_list.h>
#include <levin/train/checkpoint/monitor.h>

namespace levin::detail {
namespace {

/// Without namespaces and template arguments, which compilers spell unalike.
std::string class_name_of(const Callback& callback) {
  std::string name = c10::demangle(typeid(callback).name());
  name = name.substr(0, name.find('<'));
  return name.substr(name.rfind(':') + 1);
}

}  // namespace

void CallbackList::add(PluginInstance instance, std::string_view prefix) {
  add(std::string(prefix) + instance.label(),
      std::static_pointer_cast<Callback>(instance.plugin()));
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

void CallbackList::add_own(std::shared_ptr<Callback> callback) {
  const std::string name = class_name_of(*callback);
  add(fmt::format("#own/{}/{}", name, std::ranges::count(own_classes_, name)),
      std::move(callback));
  own_classes_.push_back(name);
}

void CallbackList::save(StateDict& state) const {
  for (const Member& member : members_) {
    StateDict own;
    member.call([&] { member.callback->save(own); });
    state.insert(member.label + "/", own);
  }
}

void CallbackList::load(const StateDict& state) const {
  for (const Member& member : members_) {
    if (const auto own = state.under(member.label + "/"); !own.empty()) {
      member.call([&] { member.callback->load(own); });
    }
  }
}

}  // namespace levin::detail
