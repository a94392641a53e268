// Further interfaces that a plugin can offer through Plugin::extension.
#pragma once

#include <string_view>

#include <levin/plugin/behaviours.h>

namespace levin {

/// A behaviour that also has the given interfaces. A regularizer or a loss gets
/// a fit's hooks, from on_fit_start on, by deriving from
/// Extended<Regularizer, Hooks>.
template <typename Behaviour, typename... Interfaces>
class Extended : public Behaviour, public Interfaces... {
 public:
  void* extension(std::string_view id) override {
    void* found = Behaviour::extension(id);
    ((found = id == Interfaces::kId ? static_cast<Interfaces*>(this) : found),
     ...);
    return found;
  }
};

/// For a callback or a term that keeps something for each row of a weight.
class LEVIN_API ResizeHook {
 public:
  static constexpr std::string_view kId = "levin.resize";
  virtual ~ResizeHook();

  /// Is called once Run::resize has given `weight` its new rows. It also comes
  /// before a checkpoint with another length is loaded, with -1 for every row.
  virtual void on_resize(Run& run, const at::Tensor& weight,
                         const at::Tensor& from) = 0;
};

/// Row i of the result is old[from[i]], or fresh[i] where from[i] is -1.
LEVIN_API at::Tensor rows_after_resize(const at::Tensor& old,
                                       const at::Tensor& from,
                                       const at::Tensor& fresh);

namespace detail {

/// Null if the plugin does not have that interface.
template <typename Interface>
Interface* extension_of(Plugin& plugin) {
  return static_cast<Interface*>(plugin.extension(Interface::kId));
}

}  // namespace detail
}  // namespace levin
