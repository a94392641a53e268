#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <levin/config/run_config.h>
#include <levin/core/group.h>
#include <levin/support/random.h>

namespace levin::detail {

class CallbackList;

/// What is settled before there is a model. It never changes, and all runs of
/// one Trainer share it.
struct Environment {
  RunConfig config;
  Group group;
  Placement placement;
  ProcessSettings process;
  uint64_t seed;
  /// Those of the RandomStream that it was made under, or else null.
  std::shared_ptr<OwnGenerators> generators;

  /// Fills a run's list with the config's callbacks, the program's own, and the
  /// built-in ones, which this layer does not know.
  void (*add_callbacks)(CallbackList& list, const RunConfig& config,
                        const Context& context,
                        const std::vector<std::shared_ptr<Callback>>& own);
};

}  // namespace levin::detail
