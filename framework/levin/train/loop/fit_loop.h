#pragma once

#include <levin/data/stream_position.h>
#include <levin/train/loop/fit_control.h>
#include <levin/train/loop/training_loop.h>

namespace levin::detail {

/// Feeds a loader's batches to the training loop, epoch after epoch, until the
/// fit is over. It starts wherever `progress` says that the fit is.
void run_epochs(TrainingLoop& loop, const Loader& train,
                const FetchOptions& batches, const FitPlan& plan,
                const Progress& progress, StreamPosition& position,
                FitControl& control);

}  // namespace levin::detail
