// What a Trainer and a Stepper do with their config before there is a model.
#pragma once

#include <optional>

#include <levin/train/environment.h>

namespace levin::detail {

/// Parses and checks the config, with the built-in callbacks among its plugins.
RunConfig parse_config(const Options& config, const Registry& registry,
                       Driver driver);

/// Also joins the other processes, and seeds LibTorch if the config has a seed.
Environment start_up(const Options& config, const Registry& registry,
                     std::optional<Group> own_group, Driver driver);

}  // namespace levin::detail
