#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <levin/optim/maker.h>
#include <levin/plugin/define.h>

namespace levin::detail {

/// How to make a plugin, wherever its code is.
struct PluginFactory {
  PluginKind kind = PluginKind::kRegularizer;
  std::string name;

  /// Empty for a plugin that is part of the program.
  std::string file;

  std::function<std::shared_ptr<Plugin>(const Options&, const Context&)> create;
  OptionTable options;
  std::string help;

  /// As JSON, options that `levin plugins check` can use. It may be empty.
  std::string example{};
  bool is_supervised = false;

  /// The plugin's kind, name, label and file, for messages.
  std::string title(std::string_view label) const;
};

/// Constructs a plugin, and checks that it knows all of `options`.
LEVIN_API std::shared_ptr<Plugin> construct(const PluginFactory& factory,
                                            const Options& options,
                                            const Context& context);

/// Finds factories by name. The Registry has the one implementation.
class Catalog {
 public:
  virtual ~Catalog() = default;

  /// Throws an Error that says why, if there is no such plugin to be had.
  virtual PluginFactory find(PluginKind kind, std::string_view name) const = 0;
};

/// Finds the optimizers and schedulers of a catalog.
PluginFinder finder_for(std::shared_ptr<const Catalog> catalog);

/// While one lives, a levin::Optimizer that this thread makes looks for plugins
/// in its catalog. That constructor is handed nothing that could tell it.
class CatalogScope {
 public:
  explicit CatalogScope(std::shared_ptr<const Catalog> catalog);
  CatalogScope(const CatalogScope&) = delete;
  CatalogScope& operator=(const CatalogScope&) = delete;
  ~CatalogScope();

  /// Null outside any scope.
  static std::shared_ptr<const Catalog> current();

 private:
  std::shared_ptr<const Catalog> catalog_;
  const CatalogScope* outer_;
};

constexpr auto kKindNames = std::to_array<std::string_view>(
    {"regularizer", "loss", "metric", "callback", "logger", "optimizer",
     "scheduler"});

constexpr std::string_view name_of(PluginKind kind) {
  return kKindNames.at(static_cast<size_t>(kind));
}

/// "a loss" or "an optimizer".
inline std::string with_article(PluginKind kind) {
  return (kind == PluginKind::kOptimizer ? "an " : "a ") +
         std::string(name_of(kind));
}

}  // namespace levin::detail
