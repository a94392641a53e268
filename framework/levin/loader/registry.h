#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>

#include <levin/core/api.h>
#include <levin/plugin/define.h>

namespace levin {

namespace detail {
class PluginCatalog;
}

/// What a hand-written loop tells plugins about itself.
struct ContextOptions {
  NamedTensors parameters{};
  uint64_t seed = 0;
  Group group{};
  at::TensorOptions tensor_options{};
};

/// Where plugins come from, in this order: what was added here, the added
/// paths, LEVIN_PLUGIN_PATH, and the folder that Levin's own are installed in.
class LEVIN_API Registry {
 public:
  using Penalty = std::function<Term(
      const Batch& data, const at::Tensor& output, const Context& context)>;

  Registry();
  Registry(const Registry& other);
  Registry& operator=(const Registry& other);
  ~Registry();

  /// Adds a class of this program under its name().
  template <typename Class>
  Registry& add() {
    static_assert(detail::check_plugin_class<Class>());
    return add_entry(Class::kKind, Class::name(), detail::entry_of<Class>(),
                     detail::traits_of<Class>());
  }

  /// Adds a function as a regularizer.
  Registry& add(std::string_view name, Penalty compute);

  /// Adds a folder of plugins, or a single file.
  Registry& add_path(const std::filesystem::path& path);

  /// A context for making and calling plugins without a Trainer.
  Context context(const ContextOptions& options = {}) const;

  /// Short for context().create<Interface>(name, options).
  template <typename Interface>
  std::shared_ptr<Interface> create(std::string_view name,
                                    const Options& options = {}) const {
    return context().create<Interface>(name, options);
  }

  /// levin::Optimizer(spec, parameters), with the plugins of this registry. Its
  /// set_lr_scheduler() finds them too.
  Optimizer create_optimizer(const Options& spec,
                             const NamedTensors& parameters) const;

  std::shared_ptr<const detail::PluginCatalog> catalog() const;

 private:
  Registry& add_entry(PluginKind kind, std::string_view name,
                      const detail::Entry& entry, const detail::Traits& traits);

  struct Data;
  std::unique_ptr<Data> data_;
};

}  // namespace levin
