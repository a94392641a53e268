#pragma once

#include <cstdint>

#include <levin/config/trainer_config.h>
#include <levin/core/group.h>
#include <levin/core/options.h>
#include <levin/loader/registry.h>
#include <levin/runtime/precision.h>

namespace levin::detail {

/// What a config comes to before there is a model: the same for every run of
/// one Trainer.
struct Environment {
  Options config;
  Settings settings;
  Registry registry;
  Group group;
  Placement placement;
  uint64_t seed = 0;
};

}  // namespace levin::detail
