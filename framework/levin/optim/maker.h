// How the optimizers and schedulers that a config names are constructed.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <levin/core/options.h>
#include <levin/core/plugin_base.h>

namespace levin::detail {

/// An optimizer or a scheduler that is part of the library.
struct BuiltIn {
  std::string_view name;
  std::shared_ptr<Plugin> (*create)(const Options& options);

  template <typename Class>
  static constexpr BuiltIn of(std::string_view name) {
    return {name, [](const Options& options) -> std::shared_ptr<Plugin> {
              return std::make_shared<Class>(options);
            }};
  }
};

std::span<const BuiltIn> built_in_rules();
std::span<const BuiltIn> built_in_curves();

/// Empty for the kinds that are neither optimizers nor schedulers.
LEVIN_API std::span<const BuiltIn> built_ins_of(PluginKind kind);

/// Makes instances of one optimizer or scheduler, wherever its code is.
struct Maker {
  std::string name;

  /// What goes before a plugin's errors. It is empty for one that is built in.
  std::string title;

  /// It also checks that the instance knows all of the options.
  std::function<std::shared_ptr<Plugin>(const Options&)> create;

  template <typename Behaviour>
  std::shared_ptr<Behaviour> make(const Options& options) const {
    return std::static_pointer_cast<Behaviour>(create(options));
  }

  /// Runs `action`, and says in anything that it throws which plugin that was.
  template <typename Action>
  decltype(auto) call(const Action& action) const {
    try {
      return action();
    } catch (...) {
      rethrow_with_title();
    }
  }

  [[noreturn]] void rethrow_with_title() const;
};

/// Looks a name up among the plugins, and throws if it is not there.
using PluginFinder = std::function<Maker(PluginKind, std::string_view name)>;

/// What is built in under that name, or else the plugin. A failure is reported
/// at `place`.
Maker find_maker(PluginKind kind, const std::string& name, const Options& place,
                 const PluginFinder& plugins);

/// For options that were read and checked in a copy: their keys are known.
void accept_keys(const Options& options);

}  // namespace levin::detail
