#pragma once

#include <filesystem>
#include <optional>

#include <levin/config/run_config.h>
#include <levin/train/checkpoint/checkpoint_file.h>

namespace levin::detail {

/// The file that trainer.resume names, or else the newest valid checkpoint in
/// the folders that the config saves to.
std::optional<Checkpoint> read_latest_checkpoint(const RunConfig& config);

struct ResumePoint {
  std::optional<Checkpoint> checkpoint;

  /// The checkpoint's run folder, if the fit continues there.
  std::optional<std::filesystem::path> folder;
};

/// What trainer.resume asks for, if anything. It is the same on all ranks.
ResumePoint find_resume_point(const RunConfig& config, const Group& group);

}  // namespace levin::detail
