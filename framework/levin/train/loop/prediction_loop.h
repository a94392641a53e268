#pragma once

#include <levin/train/loop/evaluation_loop.h>

namespace levin::detail {

/// Gives every rank the real rows of all outputs, in the data's order.
at::Tensor run_prediction(const EvaluationParts& parts, const Loader& loader,
                          const BatchCount& limit);

/// A whole prediction of one batch, in the middle of a fit. It involves no
/// other rank, and its result stays on the device.
at::Tensor predict_batch(const EvaluationParts& parts, Batch batch);

}  // namespace levin::detail
