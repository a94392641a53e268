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
  /// Its state is saved under its label, with `prefix` before that.
  void add(PluginInstance instance, std::string_view prefix = "");

  /// `label` is what its state is saved under.
  void add(std::string label, std::shared_ptr<Callback> callback);

  /// Adds one of the program's own. Its state is saved under the name of its
  /// class, so that it gets the right state even if the program adds others.
  void add_own(std::shared_ptr<Callback> callback);
  const std::vector<std::string>& own_classes() const { return own_classes_; }

  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const Member& member : members_) {
      member.call([&] { visit(*member.callback); });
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

    /// The program's own exceptions reach it with their own type.
    template <typename Action>
    void call(const Action& action) const {
      instance && instance->is_from_file() ? instance->call(action) : action();
    }
  };

  std::vector<Member> members_;
  std::vector<Monitor*> monitors_;
  std::vector<std::string> own_classes_;
};

}  // namespace levin::detail
