#pragma once

#include <optional>

#include <levin/train/checkpoint_file.h>
#include <levin/train/run_state.h>

namespace levin::detail {

/// The checkpoint that trainer.resume asks for, if any, and the same on all
/// ranks. Points the run's folder at that of the checkpoint, if it goes on
/// there.
std::optional<Checkpoint> find_resume_point(RunState& run);

}  // namespace levin::detail
