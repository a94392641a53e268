#pragma once

#include <levin/train/loop/evaluation_loop.h>

namespace levin::detail {

/// Gives every rank the real rows of all outputs, in the data's order.
at::Tensor run_prediction(const EvaluationParts& parts, const Loader& loader,
                          const BatchCount& limit);

}  // namespace levin::detail
