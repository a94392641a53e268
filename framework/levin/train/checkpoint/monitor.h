#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include <levin/plugin/behaviours.h>

namespace levin::detail {

class RunState;

/// The places in a fit where all state is whole, so that it can be saved.
enum class Moment : uint8_t {
  kStepEnd,
  kValidationEnd,
  kEpochEnd,
  kCut,  // the fit stops in the middle of an epoch, or on a signal
  kFitEnd,
};

/// Checkpoint files to write, all alike, and then files to delete.
struct SavePlan {
  std::vector<std::filesystem::path> write;
  std::vector<std::filesystem::path> remove;
};

/// A built-in callback that acts on logged values, and so must come after every
/// hook that could log one.
class Monitor : public Callback {
 public:
  /// May ask the run to stop.
  virtual void check(RunState& /*run*/, Moment /*moment*/) {}

  /// Adds to the plan. All ranks must agree on whether anything is written.
  virtual void plan_saves(RunState& /*run*/, Moment /*moment*/,
                          SavePlan& /*plan*/) {}

  /// Where it saves, if that is outside the run's folder.
  virtual std::optional<std::filesystem::path> own_folder() const {
    return std::nullopt;
  }
};

}  // namespace levin::detail
