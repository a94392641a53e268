// levin plugins run.
#include <iostream>

#include <c10/core/GradMode.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/tensors.h>
#include <levin/core/text.h>
#include <levin/plugin/instance.h>

#include "commands.h"
#include "plugin_call.h"

namespace levin::tool {
namespace {

std::string tensor_json(const at::Tensor& tensor) {
  if (tensor.dim() == 0) {
    return detail::json_number(detail::value_of(tensor));
  }
  detail::Names rows;
  for (const auto& row : tensor.unbind()) {
    rows.push_back(tensor_json(row));
  }
  return fmt::format("[{}]", fmt::join(rows, ", "));
}

}  // namespace

void run_plugin(const PluginArguments& arguments) {
  const Registry registry = registry_for(arguments);
  const detail::Recipe recipe = find_any(registry, arguments.name);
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

  detail::Names metrics;
  for (const auto& metric : term.metrics) {
    metrics.push_back(detail::json_string(metric.name) + ": " +
                      tensor_json(metric.value));
  }
  std::cout << fmt::format(
      "{{\"value\": {}, \"gradient\": {}, \"metrics\": {{{}}}}}\n",
      tensor_json(term.value),
      tensor_json(context.gradient(term.value, input.step.output)),
      fmt::join(metrics, ", "));
}

}  // namespace levin::tool
