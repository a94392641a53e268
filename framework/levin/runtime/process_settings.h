#pragma once

#include <optional>

#include <levin/core/options.h>

namespace levin::detail {

/// Settings that LibTorch only has for the whole process.
struct ProcessSettings {
  std::optional<int> threads{};
  bool deterministic = false;
  bool detect_anomaly = false;

  /// So that torch::randn gives what the model takes, on a loader's workers
  /// too.
  std::optional<at::ScalarType> default_type{};

  /// Reads all but default_type, which follows from the Placement.
  static ProcessSettings from(const Options& trainer);
};

/// Applies the settings that were asked for, and later puts the host's back.
class ProcessSettingsGuard {
 public:
  explicit ProcessSettingsGuard(const ProcessSettings& wanted);
  ProcessSettingsGuard(const ProcessSettingsGuard&) = delete;
  ProcessSettingsGuard& operator=(const ProcessSettingsGuard&) = delete;
  ~ProcessSettingsGuard();

 private:
  std::optional<int> threads_before_;
  std::optional<std::pair<bool, bool>> determinism_before_;  // on, warn only
  std::optional<bool> anomaly_before_;
  std::optional<caffe2::TypeMeta> default_type_before_;
};

}  // namespace levin::detail
