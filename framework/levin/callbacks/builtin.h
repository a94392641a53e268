// The callbacks that are part of the framework.
#pragma once

#include <memory>

#include <levin/loader/registry.h>

namespace levin::detail {

/// Each adds its callback, which a config can then name.
void add_early_stopping(Registry& registry);
void add_model_checkpoint(Registry& registry);
void add_lr_monitor(Registry& registry);
void add_ema(Registry& registry);
void add_model_summary(Registry& registry);
void add_profiler(Registry& registry);

/// These are switched on by the "trainer" object.
std::shared_ptr<Callback> make_progress_bar();
std::shared_ptr<Callback> make_csv_logger();
std::shared_ptr<Callback> make_tensorboard_logger();

}  // namespace levin::detail
