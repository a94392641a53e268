// levin plugins run.
#include <iostream>

#include <c10/core/GradMode.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <levin/core/tensors.h>
#include <levin/io/json.h>
#include <levin/plugin/factory.h>

#include "commands.h"
#include "plugin_call.h"

namespace levin::tool {
namespace {

detail::Json tensor_json(const at::Tensor& tensor) {
  if (tensor.dim() == 0) {
    return detail::json_number(detail::value_of(tensor));
  }
  auto rows = detail::Json::array();
  for (const auto& row : tensor.unbind()) {
    rows.push_back(tensor_json(row));
  }
  return rows;
}

}  // namespace

void run_plugin(const PluginArguments& arguments) {
  const Registry registry = registry_for(arguments);
  const detail::PluginFactory factory = find_any(registry, arguments.name);
  if (factory.kind != PluginKind::kRegularizer &&
      factory.kind != PluginKind::kLoss &&
      factory.kind != PluginKind::kMetric) {
    throw Error(fmt::format(
        "\"{}\" is {}, which has no value to compute. Only a regularizer, a "
        "loss or a metric can be run{}",
        factory.name, detail::with_article(factory.kind),
        factory.file.empty()
            ? ""
            : ". To try this one, use: levin plugins check " + factory.file));
  }

  const Context context =
      registry.context({.tensor_options = at::TensorOptions(at::kDouble)});
  const auto plugin =
      detail::construct(factory, options_of(arguments), context);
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
    throw Error(fmt::format("{} \"{}\" ({}): {}", detail::name_of(factory.kind),
                            factory.name, factory.file, message_of(error)));
  }

  auto metrics = detail::Json::object();
  for (const auto& metric : term.metrics) {
    metrics[metric.name] = tensor_json(metric.value);
  }
  const at::Tensor gradient = context.gradient(term.value, input.step.output);
  std::cout << detail::one_line_json({{"value", tensor_json(term.value)},
                                      {"gradient", tensor_json(gradient)},
                                      {"metrics", metrics}})
            << '\n';
}

}  // namespace levin::tool
