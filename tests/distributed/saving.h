// Jobs that save checkpoints.
#pragma once

#include <levin/train/checkpoint/checkpoint_file.h>

#include "job.h"

namespace testing {

/// Writes its log and checkpoints to `root`, and goes on from what is there.
inline Options saving_in(const fs::path& root, const Options& config) {
  return config
      .merged(
          json(R"({"trainer": {"logger": "csv", "enable_checkpointing": true,
                                   "log_every_n_steps": 1, "resume": "auto"}})"))
      .with("trainer.default_root_dir", root.string());
}

inline Options saving_to(const fs::path& root, std::string_view more = "{}") {
  return saving_in(root, scenario("classify", R"({
    "trainer": {"max_epochs": 3}, "metrics": [{"name": "accuracy"}]})"))
      .merged(json(more));
}

inline levin::detail::Checkpoint last_checkpoint(const fs::path& root) {
  return levin::detail::read_checkpoint(root /
                                        "version_0/checkpoints/last.ckpt");
}

inline int64_t saved_step(const fs::path& root) {
  return last_checkpoint(root).state.integer("progress/global_step");
}

}  // namespace testing
