// A list such as the config's "optimizers", and how it shares out parameters.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include <levin/optim/optimizer_config.h>

namespace levin::detail {

/// An optimizer, with what only an entry of a list can have.
struct OptimizerEntry {
  OptimizerConfig optimizer;
  /// Without patterns, it takes all that the other entries leave.
  std::optional<Options> patterns{};
  std::optional<SchedulerConfig> lr_scheduler{};
};

std::vector<OptimizerEntry> read_optimizer_list(const Options& list,
                                                const PluginFinder& plugins);

/// The parameters of each entry. One goes to the first entry whose patterns
/// match it, or else to the entry that has no patterns. `list` is for errors.
std::vector<NamedTensors> share_out(const NamedTensors& parameters,
                                    std::span<const OptimizerEntry> entries,
                                    const Options& list);

/// Throws if a parameter that needs a gradient is not among the taken ones.
void check_all_taken(const NamedTensors& parameters, const NamedTensors& taken,
                     const Options& list);

/// A whole list as one algorithm, which has the groups of all entries. It is
/// for an owner with room for only one optimizer, such as an adversary.
std::unique_ptr<Algorithm> join_optimizers(const Options& list,
                                           const NamedTensors& parameters,
                                           const PluginFinder& plugins);

}  // namespace levin::detail
