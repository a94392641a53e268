#pragma once

#include <levin/train/callback_list.h>

namespace levin::detail {

/// Calls a hook on a run's callbacks, and then on its module.
class HookCaller {
 public:
  HookCaller(const CallbackList& callbacks, Hooks& module, Run& run)
      : callbacks_(callbacks), module_(module), run_(run) {}

  template <typename Hook, typename... Arguments>
  void call(Hook hook, Arguments&&... arguments) const {
    callbacks_.call(hook, run_, arguments...);
    (module_.*hook)(run_, arguments...);
  }

 private:
  const CallbackList& callbacks_;
  Hooks& module_;
  Run& run_;
};

}  // namespace levin::detail
