#pragma once

#include <cstdint>
#include <vector>

#include <levin/loader/plugin_spec.h>
#include <levin/objective/weight_schedule.h>

namespace levin::detail {

/// An entry of "losses" or "regularizers", parsed and checked.
struct TermConfig {
  TermConfig(PluginKind kind, const Options& entry, const Catalog& catalog);

  WeightSchedule weight;
  int64_t every_n_steps;
  PluginSpec plugin;
};

/// The config's losses, and then its regularizers.
std::vector<TermConfig> read_terms(const Options& config,
                                   const Catalog& catalog);

}  // namespace levin::detail
