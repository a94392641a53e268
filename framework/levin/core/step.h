#pragma once

#include <optional>

#include <levin/core/batch.h>
#include <levin/core/tensor.h>

namespace levin {

/// What a module returns for one batch. An empty Step skips the batch.
struct Step {
  /// The mean loss, a scalar. A module that only Loss plugins train leaves it
  /// out.
  at::Tensor loss{};

  /// What regularizers, losses and metrics are handed.
  at::Tensor output{};

  /// How many items the mean covers (tokens, real nodes). Gradients and epoch
  /// means are weighted by it. The default is the batch's size(), less the
  /// samples of which `mask` keeps nothing.
  std::optional<double> weight{};

  /// In a padded batch, true for the real rows of `output`. Its shape is the
  /// leading part of the output's: [N] for nodes, [B, T] for tokens.
  at::Tensor mask{};

  /// More tensors for plugins, such as a latent code or a hidden layer. They
  /// are handed them among the batch's fields, so the names must differ.
  Batch extras{};
};

}  // namespace levin
