#include <algorithm>

#include <c10/util/Type.h>
#include <fmt/format.h>

#include <levin/train/callback_list.h>
#include <levin/train/checkpoint/monitor.h>

namespace levin::detail {
namespace {

/// The state of the program's own callbacks is saved under this.
constexpr std::string_view kOwnCallbacks = "#own/";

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
  Hooks* hooks = callback.get();
  members_.push_back({.label = std::move(label),
                      .plugin = std::move(callback),
                      .hooks = hooks});
}

std::string CallbackList::label_for_own(const Callback& callback) const {
  const std::string name = class_name_of(callback);
  return fmt::format("{}{}/{}", kOwnCallbacks, name,
                     std::ranges::count(own_classes_, name));
}

void CallbackList::add_own(std::shared_ptr<Callback> callback) {
  std::string label = label_for_own(*callback);
  own_classes_.push_back(class_name_of(*callback));
  add(std::move(label), std::move(callback));
}

void CallbackList::load_own(Callback& callback) const {
  if (const auto own = unclaimed_.under(label_for_own(callback) + "/");
      !own.empty()) {
    callback.load(own);
  }
}

void CallbackList::add_term(PluginInstance term) {
  const std::shared_ptr<Plugin> plugin = term.plugin();
  members_.push_back({.label = "",
                      .plugin = plugin,
                      .hooks = extension_of<Hooks>(*plugin),
                      .instance = std::move(term)});
}

void CallbackList::save(StateDict& state) const {
  for (const Member& member : members_) {
    if (!member.label.empty()) {
      StateDict own;
      member.call([&] { member.plugin->save(own); });
      state.insert(member.label + "/", own);
    }
  }
}

void CallbackList::load(const StateDict& state) {
  for (const Member& member : members_) {
    if (const auto own = state.under(member.label + "/"); !own.empty()) {
      member.call([&] { member.plugin->load(own); });
    }
  }

  unclaimed_ = {};
  for (const std::string& name : state.names()) {
    const auto is_claimed = [&](const Member& member) {
      return name.starts_with(member.label + "/");
    };
    if (name.starts_with(kOwnCallbacks) &&
        std::ranges::none_of(members_, is_claimed)) {
      unclaimed_.set(name, state.tensor(name));
    }
  }
}

}  // namespace levin::detail
