#pragma once

#include <array>
#include <bit>

#include <levin/train/callback_list.h>

namespace levin::detail {

/// Calls a hook on a run's callbacks, and then on its module.
class HookCaller {
 public:
  HookCaller(const CallbackList& callbacks, Hooks& module, Run& run)
      : callbacks_(callbacks), module_(module), run_(run) {}

  template <typename Hook, typename... Arguments>
  void call(Hook hook, Arguments&&... arguments) const {
    callbacks_.for_each(
        [&](Hooks& callback) { (callback.*hook)(run_, arguments...); });
    (module_.*hook)(run_, arguments...);
  }

  /// For a hook that only the callbacks of one class have.
  template <typename Class, typename Hook, typename... Arguments>
  void call_on(Hook hook, Arguments&&... arguments) const {
    callbacks_.for_each([&](Hooks& callback) {
      if (auto* own = dynamic_cast<Class*>(&callback)) {
        (own->*hook)(run_, arguments...);
      }
    });
  }

  /// For a hook of an interface behind Plugin::extension.
  template <typename Interface, typename... Parameters, typename... Arguments>
  void call_extension(void (Interface::*hook)(Run&, Parameters...),
                      Arguments&&... arguments) const {
    callbacks_.for_each_with<Interface>(
        [&](Interface& own) { (own.*hook)(run_, arguments...); });
    if (auto* own = dynamic_cast<Interface*>(&module_)) {
      (own->*hook)(run_, arguments...);
    }
  }

  /// Whether any of them overrides one of the hooks in the middle of a step. It
  /// is also true for a plugin whose Levin had the defaults in its header.
  template <typename Hook>
  bool is_overridden(Hook hook) const {
    static const Hooks defaults;
    const auto overrides = [hook](const Hooks& hooks) {
      return function_of(hooks, hook) != function_of(defaults, hook);
    };
    return overrides(module_) || callbacks_.any_of(overrides);
  }

 private:
  /// What a virtual call would go to. In the Itanium ABI, a pointer to a
  /// virtual member starts with its offset in the table, plus 1 except on Arm.
  template <typename Hook>
  static const void* function_of(const Hooks& hooks, Hook hook) {
    const size_t offset = std::bit_cast<std::array<size_t, 2>>(hook)[0];
    const auto* table = *reinterpret_cast<const void* const* const*>(&hooks);
    return table[offset / sizeof(void*)];
  }

  const CallbackList& callbacks_;
  Hooks& module_;
  Run& run_;
};

}  // namespace levin::detail
