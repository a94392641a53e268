#pragma once

#include <levin/plugin.h>

namespace adversarial {

/// The adversary that {"name": "mlp", "options": {...}} describes: linear
/// layers with leaky ReLUs, from a flattened sample and its condition to one
/// logit.
levin::Network make_mlp(const levin::Options& spec,
                        const levin::Context& context);

}  // namespace adversarial
