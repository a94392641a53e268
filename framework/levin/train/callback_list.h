#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <levin/loader/plugin_instance.h>

namespace levin::detail {

class Monitor;

/// A run's callbacks, in the order in which they are called.
class CallbackList {
 public:
  void add(PluginInstance instance);

  /// `label` is what its state is saved under.
  void add(std::string label, std::shared_ptr<Callback> callback);

  /// Adds one of the program's own. Its state is saved under the name of its
  /// class, so that it gets the right state even if the program adds others.
  void add_own(std::shared_ptr<Callback> callback);
  const std::vector<std::string>& own_classes() const { return own_classes_; }

  template <typename Hook, typename... Arguments>
  void call(Hook hook, Arguments&&... arguments) const {
    for (const Member& member : members_) {
      try {
        (member.callback.get()->*hook)(arguments...);
      } catch (...) {
        // The program's own exceptions reach it with their own type.
        if (member.instance && member.instance->is_from_file()) {
          member.instance->rethrow_with_place();
        }
        throw;
      }
    }
  }

  template <typename Predicate>
  bool any_of(const Predicate& predicate) const {
    return std::ranges::any_of(members_, [&](const Member& member) {
      return predicate(*member.callback);
    });
  }

  const std::vector<Monitor*>& monitors() const { return monitors_; }

  void save(StateDict& state) const;
  void load(const StateDict& state) const;

 private:
  struct Member {
    std::string label;
    std::shared_ptr<Callback> callback;
    std::optional<PluginInstance> instance;
  };

  std::vector<Member> members_;
  std::vector<Monitor*> monitors_;
  std::vector<std::string> own_classes_;
};

}  // namespace levin::detail
