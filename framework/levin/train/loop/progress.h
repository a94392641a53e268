#pragma once

#include <cstdint>
#include <optional>

#include <levin/core/state_dict.h>

namespace levin::detail {

/// Where a fit is. Between two batches, this is all that the loop needs in
/// order to continue, which is why a checkpoint can be taken there.
struct Progress {
  int64_t epoch = 0;
  int64_t global_step = 0;

  /// Finished accumulation windows: the loggers' x axis. It differs from
  /// global_step when several optimizers step in one batch.
  int64_t windows = 0;

  int64_t batches_in_window = 0;
  int64_t batches_in_epoch = 0;
  int64_t batches_in_all = 0;
  int64_t validations = 0;

  bool is_epoch_open = false;
  bool is_data_done = false;
  bool is_validation_due = false;

  /// Training time, the same on all ranks.
  double seconds = 0;

  void save(StateDict& state) const;
  void load(const StateDict& state);
};

/// The position in the innermost loop that is running.
struct Cursor {
  int64_t batch_index = 0;
  std::optional<int64_t> batch_count{};
  int64_t dataloader_index = 0;
  bool is_sanity_check = false;
  /// Whether a training step or an evaluation is under way.
  bool is_weights_in_use = false;
};

}  // namespace levin::detail
