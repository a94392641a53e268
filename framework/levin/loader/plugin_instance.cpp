
#include <fmt/format.h>

#include <levin/loader/plugin_instance.h>
#include <levin/plugin/context_data.h>

namespace levin::detail {

PluginInstance::PluginInstance(const PluginSpec& spec, const Context& parent)
    : factory_(spec.factory),
      label_(spec.label),
      context_(context_for(parent, label_)),
      plugin_(construct(factory_, spec.options, context_)) {}

void PluginInstance::rethrow_with_place() const {
  std::throw_with_nested(
      Error(fmt::format("{} at step {}: {}", factory_.title(label_),
                        context_.data().host->step, current_message())));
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

}  // namespace levin::detail
