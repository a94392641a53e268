#pragma once

#include <optional>

#include <levin/train/checkpoint/checkpoint_file.h>
#include <levin/train/loop/evaluation_loop.h>

namespace levin::detail {

/// The training loop, from configure_optimizers to on_fit_end.
void fit(RunState& run, const Loader& train, const LoaderList& validation,
         std::optional<Checkpoint> resume_point);

/// Writes the resolved config into the run's folder, if the run has one.
void write_config(RunState& run);

/// Gives each rank its own random stream, so that their dropout masks differ.
void separate_random_streams(const RunState& run);

}  // namespace levin::detail
