#include <map>

#include <fmt/format.h>

#include <levin/loader/plugin_instance.h>
#include <levin/plugin/context_data.h>

namespace levin::detail {
namespace {

std::string title_of(const PluginFactory& factory, std::string_view label) {
  return fmt::format(
      "{} \"{}\"{} ({})", name_of(factory.kind), factory.name,
      label == factory.name ? "" : fmt::format(" as \"{}\"", label),
      factory.file.empty() ? "part of this program" : factory.file);
}

}  // namespace

PluginInstance::PluginInstance(PluginKind kind, const Options& spec,
                               const Context& parent)
    : factory_(find_factory(*parent.data().host->catalog, kind, spec)),
      label_(label_of(spec)),
      context_(context_for(parent, label_)),
      plugin_(construct(factory_, spec["options"], context_)) {}

void PluginInstance::rethrow_with_place() const {
  std::throw_with_nested(
      Error(fmt::format("{} at step {}: {}", title_of(factory_, label_),
                        context_.global_step(), current_message())));
}

void PluginInstance::save(StateDict& state) const {
  StateDict own;
  call([&] { plugin_->save(own); });
  state.insert(label_ + "/", own);
}

void PluginInstance::load(const StateDict& state) const {
  const StateDict own = state.under(label_ + "/");
  if (!own.empty()) {
    call([&] { plugin_->load(own); });
  }
}

PluginFactory find_factory(const Catalog& catalog, PluginKind kind,
                           const Options& spec) {
  const auto name = spec.get<std::string>("name");
  try {
    return catalog.find(kind, name);
  } catch (const Error& error) {
    spec["name"].fail(error.what());
  }
}

std::string label_of(const Options& spec) {
  const auto name = spec.get<std::string>("name");
  auto label = spec.find<std::string>("as");
  if (label && (label->empty() || label->find('/') != std::string::npos)) {
    spec["as"].fail(fmt::format(
        "expected a label that is not empty and has no slash, found \"{}\"",
        *label));
  }
  return label.value_or(name);
}

void check_labels(const std::vector<Options>& specs) {
  std::map<std::string, std::string> owners = {
      {"loss", "the module's loss"}, {"total_loss", "the total loss"}};
  for (const auto& spec : specs) {
    const auto [owner, is_new] = owners.emplace(label_of(spec), spec.place());
    if (!is_new) {
      spec.fail(fmt::format(
          R"(the label "{}" is taken by {}. Give this one another with "as")",
          owner->first, owner->second));
    }
  }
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
    options.fail(
        fmt::format("{}: {}", title_of(factory, factory.name), message));
  }

  // An option in the table is known, even if the plugin reads it only later.
  for (const auto& option : factory.options) {
    options.contains(option.name);
  }
  options.reject_unknown_keys();
  return plugin;
}

}  // namespace levin::detail
