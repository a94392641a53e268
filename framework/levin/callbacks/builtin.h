// The callbacks that are part of the framework.
#pragma once

#include <memory>
#include <vector>

#include <levin/loader/registry.h>

namespace levin::detail {

class CallbackList;
struct RunConfig;

/// The registry, with the built-in callbacks added.
LEVIN_API Registry with_builtin_callbacks(Registry registry);

/// Adds the config's callbacks, then the program's own, and then those that the
/// "trainer" object switches on.
void add_callbacks(CallbackList& list, const RunConfig& config,
                   const Context& context,
                   const std::vector<std::shared_ptr<Callback>>& own);

/// Each of these adds its callback, which a config can then name.
void add_early_stopping(Registry& registry);
void add_model_checkpoint(Registry& registry);
void add_lr_monitor(Registry& registry);
void add_freeze(Registry& registry);
void add_ema(Registry& registry);
void add_model_summary(Registry& registry);
void add_profiler(Registry& registry);
void add_csv_logger(Registry& registry);
void add_tensorboard_logger(Registry& registry);

/// The "trainer" object switches it on.
std::shared_ptr<Callback> make_progress_bar();

}  // namespace levin::detail
