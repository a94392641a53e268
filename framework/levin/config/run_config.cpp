#include <algorithm>

#include <levin/config/run_config.h>
#include <levin/loader/plugin_catalog.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

Names read_stages(const Options& entry) {
  const Names all = {"train", "val", "test"};
  Names stages = entry.get("stages", all);
  for (const auto& stage : stages) {
    if (std::ranges::count(all, stage) == 0) {
      entry["stages"].fail(no_such("stage", stage, all));
    }
  }
  return stages;
}

}  // namespace

MetricConfig::MetricConfig(const Options& entry, const Catalog& catalog)
    : plugin(PluginKind::kMetric, entry, catalog),
      on_step(entry.get("on_step", false)),
      stages(read_stages(entry)) {
  entry.reject_unknown_keys();
}

RunConfig::RunConfig(const Options& config, const Registry& registry,
                     Driver driver)
    : json(config.merged({})),
      seed(json.find<int64_t>("seed", Range::at_least(0))),
      trainer(json["trainer"], driver),
      registry(registry) {
  // A misspelled key is reported before the errors that it would cause. Levin
  // never reads the last three, which are for the program and for editors.
  for (const char* key :
       {"optimizer", "optimizers", "lr_scheduler", "plugin_paths", "losses",
        "regularizers", "metrics", "callbacks", "model", "data", "$schema"}) {
    json.contains(key);
  }
  json.reject_unknown_keys();

  read_plugins();
  read_loggers();
  read_optimizers();

  if (trainer.keys.find<bool>("enable_checkpointing") == false &&
      lists_callback("model_checkpoint")) {
    trainer.keys["enable_checkpointing"].fail(
        "is false, but \"callbacks\" lists model_checkpoint");
  }
}

void RunConfig::read_plugins() {
  for (const auto& entry : json["plugin_paths"].items()) {
    plugin_paths.push_back(
        {.path = entry.as<std::filesystem::path>(), .place = entry});
    registry.add_path(plugin_paths.back().path);
  }
  const Catalog& catalog = *registry.catalog();

  terms = read_terms(json, catalog);
  for (const TermConfig& term : terms) {
    plugins.push_back(term.plugin);
  }
  for (const auto& entry : json["metrics"].items()) {
    plugins.push_back(metrics.emplace_back(entry, catalog).plugin);
  }
  check_labels(plugins);

  for (const auto& entry : json["callbacks"].items()) {
    plugins.push_back(
        callbacks.emplace_back(PluginKind::kCallback, entry, catalog));
    entry.reject_unknown_keys();
  }
  check_labels(callbacks);

  // A resume looks there before any callback exists. This reads a copy, so
  // that the callback's other options do not count as unknown.
  for (const PluginSpec& callback : callbacks) {
    if (callback.name == "model_checkpoint") {
      const Options options = callback.options.merged({});
      if (const auto folder = options.find<std::filesystem::path>("dirpath")) {
        checkpoint_folders.push_back(*folder);
      }
    }
  }
}

void RunConfig::read_loggers() {
  const Catalog& catalog = *registry.catalog();
  for (const Options& entry : trainer.logger) {
    if (entry.type() == Options::Type::kObject) {
      loggers.emplace_back(PluginKind::kLogger, entry, catalog);
      entry.reject_unknown_keys();
      continue;
    }
    // A name that is listed twice counts once.
    const auto spec = PluginSpec::named(PluginKind::kLogger, entry, catalog);
    if (std::ranges::count(loggers, spec.label, &PluginSpec::label) == 0) {
      loggers.push_back(spec);
    }
  }
  check_labels(loggers);
}

void RunConfig::read_optimizers() {
  const PluginFinder finder = finder_for(registry.catalog());
  if (json.contains("lr_scheduler")) {
    lr_scheduler.emplace(json["lr_scheduler"], finder);
  }
  if (json.contains("optimizer")) {
    optimizers.push_back(
        {.optimizer = OptimizerConfig(json["optimizer"], finder)});
  }
  if (!json.contains("optimizers")) {
    return;
  }

  const Options list = json["optimizers"];
  if (!optimizers.empty()) {
    list.fail(R"(cannot stand beside "optimizer". Move that into the list)");
  }
  optimizers = read_optimizer_list(list, finder);
}

bool RunConfig::lists_callback(std::string_view name) const {
  return std::ranges::count(callbacks, name, &PluginSpec::name) > 0;
}

}  // namespace levin::detail
