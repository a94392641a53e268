#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <levin/config/trainer_config.h>
#include <levin/loader/registry.h>
#include <levin/objective/term_config.h>
#include <levin/optim/optimizer_list.h>

namespace levin::detail {

/// An entry of "metrics", parsed and checked.
struct MetricConfig {
  MetricConfig(const Options& entry, const Catalog& catalog);

  PluginSpec plugin;
  bool on_step;
  std::vector<std::string> stages;  // among "train", "val" and "test"
};

/// An entry of "plugin_paths".
struct PluginPath {
  std::filesystem::path path;
  Options place;
};

/// A whole config, parsed and checked once, before a run writes anything. Only
/// what needs the model or the data is checked later: a plugin's own options,
/// the patterns of parameter groups, and fractions of a loader's length.
struct RunConfig {
  RunConfig(const Options& config, const Registry& registry, Driver driver);

  bool lists_callback(std::string_view name) const;

  /// The config as JSON, for hooks and for the program's "model" and "data". It
  /// is a private copy, which knows nothing of what the caller has read.
  Options json;

  std::optional<int64_t> seed;
  TrainerConfig trainer;
  /// From "optimizers", or the one from "optimizer".
  std::vector<OptimizerEntry> optimizers;
  /// For the optimizers that have none of their own.
  std::optional<SchedulerConfig> lr_scheduler;

  std::vector<PluginPath> plugin_paths;

  /// The given registry, with those paths added.
  Registry registry;

  std::vector<TermConfig> terms;
  std::vector<MetricConfig> metrics;
  std::vector<PluginSpec> callbacks;
  std::vector<PluginSpec> loggers;

  /// The terms, the metrics and the callbacks, in that order.
  std::vector<PluginSpec> plugins;

  /// The "dirpath" of each model_checkpoint that has one.
  std::vector<std::filesystem::path> checkpoint_folders;

 private:
  void read_plugins();
  void read_loggers();
  void read_optimizers();
};

}  // namespace levin::detail
