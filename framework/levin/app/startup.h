// What a Trainer and a Stepper do with their config before there is a model.
#pragma once

#include <optional>

#include <levin/train/environment.h>

namespace levin::detail {

/// The program's registry, with the built-in callbacks and the config's plugin
/// paths. It looks up every plugin that the config names.
Registry find_plugins(const RunConfig& config, const Registry& registry);

/// Parses and checks the config, joins the other processes, and seeds LibTorch
/// if the config has a seed.
Environment start_up(const Options& config, const Registry& registry,
                     std::optional<Group> own_group, Driver driver);

}  // namespace levin::detail
