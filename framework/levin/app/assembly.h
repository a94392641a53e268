// Turns a config into the parts of a run, for the Trainer and the Stepper.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <levin/train/run_state.h>

namespace levin::detail {

/// The registry, with the framework's own callbacks added.
LEVIN_API Registry with_builtin_callbacks(Registry registry);

/// Checks all that can be checked without a model. The result's config is a
/// private copy, and its group is still a group of one.
Environment read_config(const Options& config, const Registry& registry,
                        Driver driver);

/// Joins the other processes, and seeds LibTorch if the config has a seed.
void enter(Environment& environment, std::optional<Group> own_group);

/// Adds the config's callbacks, then the program's, then those that the
/// "trainer" object switches on.
void add_callbacks(RunState& run,
                   const std::vector<std::shared_ptr<Callback>>& own);

/// Throws on every rank if the ranks differ in their models or their configs.
void compare_ranks(const RunState& run);

/// Makes and locks the folders that the run will write to, if there are any.
void open_folders(RunState& run);

/// Runs `body`. If it throws, the hooks and the other ranks hear of it first.
void reporting_failure(RunState& run, const std::function<void()>& body);

}  // namespace levin::detail
