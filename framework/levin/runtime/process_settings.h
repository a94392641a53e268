#pragma once

#include <optional>

#include <levin/core/tensor.h>

namespace levin::detail {

/// Settings that LibTorch only has for the whole process.
struct ProcessSettings {
  std::optional<int> threads{};
  bool deterministic = false;
  bool detect_anomaly = false;

  /// It makes torch::randn and the like give the model's type, also on a
  /// loader's workers.
  std::optional<at::ScalarType> default_type{};
};

/// Applies the settings that were asked for, and later puts the host's back.
/// The lifetimes of several guards may overlap in any way.
class ProcessSettingsGuard {
 public:
  explicit ProcessSettingsGuard(const ProcessSettings& wanted);
  ProcessSettingsGuard(const ProcessSettingsGuard&) = delete;
  ProcessSettingsGuard& operator=(const ProcessSettingsGuard&) = delete;
  ~ProcessSettingsGuard();

 private:
  ProcessSettings wanted_;
};

}  // namespace levin::detail
