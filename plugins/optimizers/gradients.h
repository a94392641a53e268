// What the optimizers share.
#pragma once

#include <vector>

#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_foreach_neg.h>

#include <levin/plugin.h>

namespace optimizers {

using Tensors = std::vector<at::Tensor>;

constexpr auto kNotNegative = levin::Range::at_least(0);

constexpr levin::OptionInfo kMaximize = {"maximize", "boolean", "false",
                                         "Raises the loss instead."};
constexpr levin::OptionInfo kL2Decay = {
    "weight_decay", "number", "0",
    "This much of each weight is added to its gradient."};

/// The gradients that a rule descends along.
inline Tensors gradients_of(const levin::Update& update, bool maximize,
                            double weight_decay = 0) {
  Tensors gradients =
      maximize ? at::_foreach_neg(update.gradients()) : update.gradients();
  if (weight_decay != 0) {
    gradients = at::_foreach_add(gradients, update.parameters(), weight_decay);
  }
  return gradients;
}

}  // namespace optimizers
