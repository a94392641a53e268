#include <exception>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/optim/maker.h>

namespace levin::detail {

std::span<const BuiltIn> built_ins_of(PluginKind kind) {
  switch (kind) {
    case PluginKind::kOptimizer:
      return built_in_rules();
    case PluginKind::kScheduler:
      return built_in_curves();
    default:
      return {};
  }
}

void Maker::rethrow_with_title() const {
  if (title.empty()) {
    throw;
  }
  std::throw_with_nested(
      Error(fmt::format("{}: {}", title, current_message())));
}

Maker find_maker(PluginKind kind, const std::string& name, const Options& place,
                 const PluginFinder& plugins) {
  for (const BuiltIn& built_in : built_ins_of(kind)) {
    if (built_in.name == name) {
      const auto create = [&built_in](const Options& options) {
        options.keys();  // fails unless it is an object
        auto made = built_in.create(options);
        options.reject_unknown_keys();
        return made;
      };
      return {.name = name, .title = "", .create = create};
    }
  }
  try {
    return plugins(kind, name);
  } catch (const Error& error) {
    place.fail(error.what());
  }
}

void accept_keys(const Options& options) {
  for (const std::string& key : options.keys()) {
    options.contains(key);
  }
}

}  // namespace levin::detail
