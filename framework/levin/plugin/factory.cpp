#include <fmt/format.h>

#include <levin/plugin/context_data.h>
#include <levin/plugin/factory.h>

namespace levin::detail {
namespace {

// NOLINTNEXTLINE(*-avoid-non-const-global-variables)
thread_local const CatalogScope* innermost_scope = nullptr;

}  // namespace

CatalogScope::CatalogScope(std::shared_ptr<const Catalog> catalog)
    : catalog_(std::move(catalog)),
      outer_(std::exchange(innermost_scope, this)) {}

CatalogScope::~CatalogScope() {
  innermost_scope = outer_;
}

std::shared_ptr<const Catalog> CatalogScope::current() {
  return innermost_scope == nullptr ? nullptr : innermost_scope->catalog_;
}

PluginFinder finder_for(std::shared_ptr<const Catalog> catalog) {
  return [catalog = std::move(catalog)](PluginKind kind,
                                        std::string_view name) -> Maker {
    // These kinds never see their context, so it needs only the catalog.
    Host host;
    host.catalog = catalog;
    const Context context = root_context(host, NamedTensors());
    const PluginFactory factory = catalog->find(kind, name);
    return {.name = factory.name,
            .title = factory.title(factory.name),
            .create = [factory, context](const Options& options) {
              return construct(factory, options, context);
            }};
  };
}

std::string PluginFactory::title(std::string_view label) const {
  return fmt::format("{} \"{}\"{} ({})", name_of(kind), name,
                     label == name ? "" : fmt::format(" as \"{}\"", label),
                     file.empty() ? "part of this program" : file);
}

std::shared_ptr<Plugin> construct(const PluginFactory& factory,
                                  const Options& options,
                                  const Context& context) {
  options.keys();  // fails unless it is an object
  const CatalogScope scope(context.data().host->catalog);
  std::shared_ptr<Plugin> plugin;
  try {
    plugin = factory.create(options, context);
  } catch (...) {
    // An error about an option has its place in front already.
    const auto message = current_message();
    const auto place = options.place();
    if (message.starts_with(place.substr(0, place.find(": ")) + ": ") ||
        message.starts_with("--")) {
      throw;
    }
    options.fail(fmt::format("{}: {}", factory.title(factory.name), message));
  }

  // An option in the table is known, even if the plugin reads it only later.
  for (const auto& option : factory.options) {
    options.contains(option.name);
  }
  options.reject_unknown_keys();
  return plugin;
}

}  // namespace levin::detail
