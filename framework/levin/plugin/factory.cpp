#include <fmt/format.h>

#include <levin/plugin/factory.h>

namespace levin::detail {

std::string PluginFactory::title(std::string_view label) const {
  return fmt::format("{} \"{}\"{} ({})", name_of(kind), name,
                     label == name ? "" : fmt::format(" as \"{}\"", label),
                     file.empty() ? "part of this program" : file);
}

std::shared_ptr<Plugin> construct(const PluginFactory& factory,
                                  const Options& options,
                                  const Context& context) {
  options.keys();  // fails unless it is an object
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
