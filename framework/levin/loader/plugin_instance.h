#pragma once

#include <memory>
#include <string>

#include <levin/loader/plugin_spec.h>
#include <levin/plugin/context.h>

namespace levin::detail {

/// A plugin that was made from an entry of the config.
class PluginInstance {
 public:
  PluginInstance(const PluginSpec& spec, const Context& parent);

  const std::string& label() const { return label_; }
  const Context& context() const { return context_; }
  const std::shared_ptr<Plugin>& plugin() const { return plugin_; }
  bool is_from_file() const { return !factory_.file.empty(); }

  /// The plugin as the behaviour of its kind.
  template <typename Behaviour>
  Behaviour& as() const {
    return static_cast<Behaviour&>(*plugin_);
  }

  /// Runs `action`, and gives anything that it throws the plugin's name, its
  /// file and the step.
  template <typename Action>
  decltype(auto) call(const Action& action) const {
    try {
      return action();
    } catch (...) {
      rethrow_with_place();
    }
  }

  /// These put the state under the plugin's label.
  void save(StateDict& state) const;
  void load(const StateDict& state) const;

 private:
  [[noreturn]] void rethrow_with_place() const;

  PluginFactory factory_;
  std::string label_;
  Context context_;
  std::shared_ptr<Plugin> plugin_;
};

}  // namespace levin::detail
