#include <map>

#include <fmt/format.h>

#include <levin/loader/plugin_spec.h>

namespace levin::detail {
namespace {

PluginFactory find_factory(PluginKind kind, const Options& name,
                           const Catalog& catalog) {
  const auto text = name.as<std::string>();
  try {
    return catalog.find(kind, text);
  } catch (const Error& error) {
    name.fail(error.what());
  }
}

}  // namespace

PluginSpec::PluginSpec(PluginKind kind, Options place, const Options& name,
                       const Catalog& catalog)
    : kind(kind),
      place(std::move(place)),
      name(name.as<std::string>()),
      factory(find_factory(kind, name, catalog)),
      label(this->name) {}

PluginSpec PluginSpec::named(PluginKind kind, const Options& name,
                             const Catalog& catalog) {
  return {kind, name, name, catalog};
}

PluginSpec::PluginSpec(PluginKind kind, const Options& entry,
                       const Catalog& catalog)
    : PluginSpec(kind, entry, entry["name"], catalog) {
  label = entry.find<std::string>("as").value_or(name);
  options = entry["options"];
  if (entry.contains("as") &&
      (label.empty() || label.find('/') != std::string::npos)) {
    entry["as"].fail(fmt::format(
        "expected a label that is not empty and has no slash, found \"{}\"",
        label));
  }
  options.keys();  // fails unless it is an object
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
