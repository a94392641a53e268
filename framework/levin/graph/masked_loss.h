// Losses over the real rows of a padded batch, of graphs or of sequences.
//
// `mask` is boolean, in the leading shape of `input`: [N] for nodes, [B, T] for
// tokens. The value and the gradient equal those of the real rows alone,
// whatever the padding holds, and no shape depends on the mask's values.
// Without any real row the loss is 0.
#pragma once

#include <cstdint>

#include <ATen/core/Reduction.h>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin {

/// `reduction` is at::Reduction::Mean or at::Reduction::Sum.
LEVIN_API at::Tensor masked_l1_loss(const at::Tensor& input,
                                    const at::Tensor& target,
                                    const at::Tensor& mask,
                                    int64_t reduction = at::Reduction::Mean);

LEVIN_API at::Tensor masked_mse_loss(const at::Tensor& input,
                                     const at::Tensor& target,
                                     const at::Tensor& mask,
                                     int64_t reduction = at::Reduction::Mean);

/// `input` holds logits with the classes last. `target` holds class numbers,
/// of which -100 is ignored as in PyTorch, or else probabilities.
LEVIN_API at::Tensor masked_cross_entropy(
    const at::Tensor& input, const at::Tensor& target, const at::Tensor& mask,
    int64_t reduction = at::Reduction::Mean);

/// `input` holds probabilities.
LEVIN_API at::Tensor masked_binary_cross_entropy(
    const at::Tensor& input, const at::Tensor& target, const at::Tensor& mask,
    int64_t reduction = at::Reduction::Mean);

LEVIN_API at::Tensor masked_binary_cross_entropy_with_logits(
    const at::Tensor& input, const at::Tensor& target, const at::Tensor& mask,
    int64_t reduction = at::Reduction::Mean);

}  // namespace levin
