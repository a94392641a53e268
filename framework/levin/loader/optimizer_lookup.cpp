// The methods of Optimizer that take a name, which may be a plugin's.
#include <levin/compile/host_calls.h>
#include <levin/loader/plugin_catalog.h>
#include <levin/loader/registry.h>
#include <levin/optim/optimizer_list.h>
#include <levin/optim/optimizer_parts.h>

namespace levin {
namespace {

/// The plugins of the run or the plugin that is being called, if there is one.
detail::PluginFinder current_plugins() {
  const auto catalog = detail::CatalogScope::current();
  return catalog ? detail::finder_for(catalog) : nullptr;
}

detail::PluginFinder or_default(const detail::PluginFinder& plugins) {
  if (plugins) {
    return plugins;
  }
  return [](PluginKind kind, std::string_view name) {
    return detail::finder_for(Registry().catalog())(kind, name);
  };
}

}  // namespace

Optimizer::Optimizer(const Options& spec, const NamedTensors& parameters) {
  const detail::PluginFinder plugins = current_plugins();
  if (spec.type() == Options::Type::kList) {
    parts_ = std::make_shared<detail::OptimizerParts>(
        detail::join_optimizers(spec, parameters, or_default(plugins)));
  } else {
    parts_ = std::make_shared<detail::OptimizerParts>(
        detail::OptimizerConfig(spec, or_default(plugins)), parameters);
  }
  parts_->plugins = plugins;
  parts_->algorithm->check_parameters();
}

void Optimizer::set_lr_scheduler(const Options& spec) {
  detail::refuse_to_compile("sets a scheduler");
  parts_->set_scheduler(detail::SchedulerConfig(
      spec, or_default(parts_->plugins ? parts_->plugins : current_plugins())));
}

Optimizer Registry::create_optimizer(const Options& spec,
                                     const NamedTensors& parameters) const {
  const detail::CatalogScope scope(catalog());
  return {spec, parameters};
}

}  // namespace levin
