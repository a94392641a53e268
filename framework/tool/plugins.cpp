// levin plugins list, show and run.
#include <iostream>

#include <c10/core/GradMode.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/app/assembly.h>
#include <levin/callbacks/table.h>
#include <levin/core/tensors.h>
#include <levin/core/text.h>
#include <levin/loader/plugin_catalog.h>

#include "commands.h"

namespace levin::tool {
namespace {

using detail::json_string;
using detail::Names;
using detail::Recipe;

std::string identity_fields(PluginKind kind, const std::string& name,
                            const std::string& file) {
  return fmt::format(R"("name": {}, "kind": {}, "file": {})", json_string(name),
                     json_string(detail::name_of(kind)),
                     file.empty() ? "null" : json_string(file));
}

/// The plugin of that name, of whichever kind.
Recipe find_any(const Registry& registry, const std::string& name) {
  const auto catalog = registry.catalog();
  Names names;
  for (const auto& [key, file] : catalog->list(name)) {
    if (key.second == name) {
      return catalog->find(key.first, name);
    }
    names.push_back(key.second);
  }
  catalog->check_not_refused(name);
  throw Error(detail::no_such("plugin", name, names));
}

std::string tensor_json(const at::Tensor& tensor) {
  if (tensor.dim() == 0) {
    return detail::json_number(detail::value_of(tensor));
  }
  Names rows;
  for (const auto& row : tensor.unbind()) {
    rows.push_back(tensor_json(row));
  }
  return fmt::format("[{}]", fmt::join(rows, ", "));
}

void show_as_json(const Recipe& recipe) {
  Names options;
  for (const auto& [name, type, fallback, help] : recipe.options) {
    options.push_back(
        fmt::format(R"({{"name": {}, "type": {}, "default": {}, "help": {}}})",
                    json_string(name), json_string(type),
                    fallback.empty() ? "null" : fallback, json_string(help)));
  }
  std::cout << fmt::format(
      "{{{}, \"help\": {}, \"options\": [{}]}}\n",
      identity_fields(recipe.kind, recipe.name, recipe.file),
      json_string(recipe.help), fmt::join(options, ", "));
}

}  // namespace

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
  Registry registry = detail::with_builtin_callbacks({});
  for (const auto& path : arguments.paths) {
    if (!std::filesystem::exists(path)) {
      throw Error(fmt::format("--path: there is no \"{}\"", path));
    }
    registry.add_path(path);
  }
  return registry;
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

void list_plugins(const PluginArguments& arguments) {
  detail::TableRows rows = {{"Name", "Kind", "File"}};
  Names objects;
  for (const auto& [key, file] : registry_for(arguments).catalog()->list()) {
    rows.push_back({key.second, std::string(detail::name_of(key.first)),
                    file.empty() ? "(built in)" : file});
    objects.push_back("{" + identity_fields(key.first, key.second, file) + "}");
  }
  std::cout << (arguments.as_json
                    ? fmt::format("[\n  {}\n]\n", fmt::join(objects, ",\n  "))
                    : detail::format_table(rows, 3));
}

void show_plugin(const PluginArguments& arguments) {
  const Recipe recipe = find_any(registry_for(arguments), arguments.name);
  if (arguments.as_json) {
    show_as_json(recipe);
    return;
  }

  std::cout << fmt::format("{}: a {} from {}\n", recipe.name,
                           detail::name_of(recipe.kind),
                           recipe.file.empty() ? "Levin itself" : recipe.file);
  if (!recipe.help.empty()) {
    std::cout << recipe.help << '\n';
  }
  if (recipe.options.empty()) {
    std::cout << "\nIt has no table of options.\n";
  }
  for (const auto& [name, type, fallback, help] : recipe.options) {
    std::cout << fmt::format("\n  {} ({}{}{})\n      {}\n", name, type,
                             fallback.empty() ? "" : ", default ", fallback,
                             help);
  }
}

void run_plugin(const PluginArguments& arguments) {
  const Registry registry = registry_for(arguments);
  const Recipe recipe = find_any(registry, arguments.name);
  if (recipe.kind == PluginKind::kCallback) {
    throw Error(fmt::format(
        "\"{}\" is a callback, which has no value to compute", recipe.name));
  }

  const Context context =
      registry.context({.tensor_options = at::TensorOptions(at::kDouble)});
  const auto plugin = detail::construct(recipe, options_of(arguments), context);
  const auto input = PluginInput::load(arguments.input);
  input.step.output.requires_grad_();

  Term term;
  try {
    if (auto* metric = dynamic_cast<Metric*>(plugin.get())) {
      const c10::NoGradGuard no_grad;
      Group alone;
      metric->update(input.batch, input.step);
      term.value = metric->compute(alone);
    } else {
      term = compute_term(*plugin, input, context);
    }
  } catch (const std::exception& error) {
    throw Error(fmt::format("{} \"{}\" ({}): {}", detail::name_of(recipe.kind),
                            recipe.name, recipe.file, message_of(error)));
  }

  Names metrics;
  for (const auto& metric : term.metrics) {
    metrics.push_back(json_string(metric.name) + ": " +
                      tensor_json(metric.value));
  }
  std::cout << fmt::format(
      "{{\"value\": {}, \"gradient\": {}, \"metrics\": {{{}}}}}\n",
      tensor_json(term.value),
      tensor_json(context.gradient(term.value, input.step.output)),
      fmt::join(metrics, ", "));
}

}  // namespace levin::tool
