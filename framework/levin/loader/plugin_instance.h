#pragma once

#include <memory>
#include <string>
#include <vector>

#include <levin/plugin/context.h>
#include <levin/plugin/factory.h>

namespace levin::detail {

/// A plugin that was made from an entry of the config.
class PluginInstance {
 public:
  /// Reads the entry's "name", "options" and "as".
  PluginInstance(PluginKind kind, const Options& spec, const Context& parent);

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

  /// For use in a catch block.
  [[noreturn]] void rethrow_with_place() const;

  /// These put the state under the plugin's label.
  void save(StateDict& state) const;
  void load(const StateDict& state) const;

 private:
  PluginFactory factory_;
  std::string label_;
  Context context_;
  std::shared_ptr<Plugin> plugin_;
};

/// The factory that an entry names. A failure is reported at the name's place.
PluginFactory find_factory(const Catalog& catalog, PluginKind kind,
                           const Options& spec);

/// An entry's "as", or else its "name".
std::string label_of(const Options& spec);

/// Labels become the names of logged values, so no two may be the same.
void check_labels(const std::vector<Options>& specs);

/// Constructs a plugin, and checks that it knows all of `options`.
LEVIN_API std::shared_ptr<Plugin> construct(const PluginFactory& factory,
                                            const Options& options,
                                            const Context& context);

}  // namespace levin::detail
