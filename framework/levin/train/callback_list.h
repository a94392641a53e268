#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <c10/util/FunctionRef.h>

#include <levin/loader/plugin_instance.h>
#include <levin/plugin/extensions.h>

namespace levin::detail {

class Monitor;

/// A run's callbacks, and its terms that have hooks, in the order in which they
/// are called.
class CallbackList {
 public:
  /// Its state is saved under its label, with `prefix` before that.
  void add(PluginInstance instance, std::string_view prefix = "");
  /// `label` is what its state is saved under.
  void add(std::string label, std::shared_ptr<Callback> callback);

  /// Adds one of the program's own. Its state is saved under the name of its
  /// class, so that it gets the right state even if the program adds others.
  void add_own(std::shared_ptr<Callback> callback);
  const std::vector<std::string>& own_classes() const { return own_classes_; }

  /// Gives a callback that is about to be added its state from the last load().
  void load_own(Callback& callback) const;

  /// A term's state is saved with the other terms, and not here.
  void add_term(PluginInstance term);

  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const Member& member : members_) {
      if (member.hooks != nullptr) {
        member.call([&] { visit(*member.hooks); });
      }
    }
  }

  /// The same for those that have an interface behind Plugin::extension.
  template <typename Interface, typename Visit>
  void for_each_with(const Visit& visit) const {
    for (const Member& member : members_) {
      if (auto* found = extension_of<Interface>(*member.plugin)) {
        member.call([&] { visit(*found); });
      }
    }
  }

  template <typename Predicate>
  bool any_of(const Predicate& predicate) const {
    return std::ranges::any_of(members_, [&](const Member& member) {
      return member.hooks != nullptr && predicate(*member.hooks);
    });
  }

  const std::vector<Monitor*>& monitors() const { return monitors_; }

  void save(StateDict& state) const;
  void load(const StateDict& state);

 private:
  struct Member {
    std::string label;  // it is empty for a term
    std::shared_ptr<Plugin> plugin;
    Hooks* hooks;
    std::optional<PluginInstance> instance{};

    /// The program's own exceptions reach it with their own type.
    template <typename Action>
    void call(const Action& action) const {
      instance && instance->is_from_file() ? instance->call(action) : action();
    }
  };

  std::string label_for_own(const Callback& callback) const;

  std::vector<Member> members_;
  std::vector<Monitor*> monitors_;
  std::vector<std::string> own_classes_;
  /// What the last load() had for the program's callbacks that are yet to come.
  StateDict unclaimed_;
};

}  // namespace levin::detail
