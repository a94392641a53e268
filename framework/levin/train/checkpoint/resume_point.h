#pragma once

#include <optional>

#include <levin/train/checkpoint/checkpoint_file.h>
#include <levin/train/run_state.h>

namespace levin::detail {

/// The file that trainer.resume names, or else the newest sound checkpoint in
/// the folders that the config saves to.
std::optional<Checkpoint> read_latest_state(const Environment& environment);

/// The checkpoint that trainer.resume asks for, if any, and the same on all
/// ranks. Points the run's folder at that of the checkpoint, if it goes on
/// there.
std::optional<Checkpoint> find_resume_point(RunState& run);

}  // namespace levin::detail
