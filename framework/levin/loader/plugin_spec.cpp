#include <map>

#include <fmt/format.h>

#include <levin/loader/plugin_spec.h>

namespace levin::detail {

PluginSpec::PluginSpec(PluginKind kind, const Options& entry)
    : kind(kind),
      place(entry),
      name(entry.get<std::string>("name")),
      label(entry.find<std::string>("as").value_or(name)),
      options(entry["options"]) {
  if (entry.contains("as") &&
      (label.empty() || label.find('/') != std::string::npos)) {
    entry["as"].fail(fmt::format(
        "expected a label that is not empty and has no slash, found \"{}\"",
        label));
  }
  options.keys();  // fails unless it is an object
}

PluginFactory PluginSpec::find_in(const Catalog& catalog) const {
  try {
    return catalog.find(kind, name);
  } catch (const Error& error) {
    place["name"].fail(error.what());
  }
}

void check_labels(const std::vector<PluginSpec>& specs) {
  std::map<std::string, std::string> owners = {
      {"loss", "the module's loss"}, {"total_loss", "the total loss"}};
  for (const PluginSpec& spec : specs) {
    const auto [owner, is_new] = owners.emplace(spec.label, spec.place.place());
    if (!is_new) {
      spec.place.fail(fmt::format(
          R"(the label "{}" is taken by {}. Give this one another with "as")",
          owner->first, owner->second));
    }
  }
}

}  // namespace levin::detail
