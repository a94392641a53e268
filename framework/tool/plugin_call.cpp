#include "plugin_call.h"

#include <fmt/format.h>

#include <levin/callbacks/builtin.h>
#include <levin/loader/plugin_catalog.h>
#include <levin/support/text.h>

namespace levin::tool {

PluginInput PluginInput::load(const std::filesystem::path& file) {
  const Options json = Options::load(file);
  PluginInput input;
  input.step.output = json.get<at::Tensor>("output");
  input.step.loss = json.find<at::Tensor>("loss").value_or(at::Tensor());
  input.step.weight =
      input.step.output.dim() == 0 ? 1 : input.step.output.size(0);
  for (const auto& name : json["batch"].keys()) {
    input.batch.set(name, json["batch"].get<at::Tensor>(name));
  }
  json.reject_unknown_keys();
  return input;
}

Registry registry_for(const PluginArguments& arguments) {
  return with_paths(detail::with_builtin_callbacks({}), arguments);
}

Registry with_paths(Registry registry, const PluginArguments& arguments) {
  for (const auto& path : arguments.paths) {
    if (!std::filesystem::exists(path)) {
      throw Error(fmt::format("--path: there is no \"{}\"", path));
    }
    registry.add_path(path);
  }
  return registry;
}

detail::PluginFactory find_any(const Registry& registry,
                               const std::string& name) {
  const auto catalog = registry.catalog();
  detail::Names names;
  for (const auto& [key, file] : catalog->list(name)) {
    if (key.second == name) {
      return catalog->find(key.first, name);
    }
    names.push_back(key.second);
  }
  catalog->check_not_refused(name);
  throw Error(detail::no_such("plugin", name, names));
}

void check_not_built_in(PluginKind kind, std::string_view name) {
  if (std::ranges::count(detail::built_ins_of(kind), name,
                         &detail::BuiltIn::name) > 0) {
    throw Error(fmt::format("the {} \"{}\" is built in. Choose another name",
                            detail::name_of(kind), name));
  }
}

Options options_of(const PluginArguments& arguments) {
  return Options().with("options", arguments.options)["options"];
}

Term compute_term(Plugin& plugin, const PluginInput& input,
                  const Context& context) {
  Batch batch = input.batch;
  const auto compute = [&](auto& behaviour) {
    behaviour.prepare(batch);
    Context live = context;
    live.set_base_loss(input.step.loss, input.step.weight.value_or(1));
    return behaviour.compute(batch, input.step.output, context);
  };
  auto* loss = dynamic_cast<Loss*>(&plugin);
  Term term = loss != nullptr ? compute(*loss)
                              : compute(dynamic_cast<Regularizer&>(plugin));
  if (!term.value.defined()) {
    throw Error("compute() gave an undefined value");
  }
  return term;
}

}  // namespace levin::tool
