// Checkpoint files: what marks one, and finding the newest.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include <levin/core/api.h>
#include <levin/io/safetensors.h>
#include <levin/io/saved_weights.h>

namespace levin::detail {

constexpr int kCheckpointFormat = 1;
constexpr std::string_view kCheckpointExtension = ".ckpt";
constexpr std::string_view kLastCheckpoint = "last.ckpt";

/// Under kStatePrefix: what hooks and Stepper::save have added.
constexpr std::string_view kExtraPrefix = "extra/";

/// The entries of the state that are also read without a fit.
constexpr const char* kSeedEntry = "seed";
constexpr const char* kProgressEntry = "progress";
constexpr const char* kOptimizersEntry = "optimizers";
constexpr const char* kCallbacksEntry = "callbacks";

constexpr const char* kFormatKey = "levin.format";
constexpr const char* kConfigKey = "levin.config";
constexpr const char* kSetupKey = "levin.setup";
constexpr const char* kFolderKey = "levin.folder";
constexpr const char* kFolderIdKey = "levin.folder_id";
constexpr const char* kSavedAtKey = "levin.saved_at";

struct Checkpoint {
  std::filesystem::path path;
  Metadata metadata;
  StateDict weights;
  StateDict state;  // without the prefix

  /// Nanoseconds since 1970.
  int64_t saved_at() const;

  /// The state that one entry saved.
  StateDict entry(const std::string& name) const {
    return state.under(name + "/");
  }
};

/// Checks the format and the checksum. With `maps_optimizers`, their large
/// tensors stay in the file, for ranks that each take only a part.
LEVIN_API Checkpoint read_checkpoint(const std::filesystem::path& path,
                                     const TensorFilter& is_wanted = nullptr,
                                     bool maps_optimizers = false);

/// The tensors that are the module's own.
StateDict weights_in(const StateDict& tensors);

/// Throws if one of the tensors has a type or a layout that cannot be saved.
void check_can_save(const StateDict& tensors);

/// The checkpoints in these folders and in the runs' folders there, newest
/// first. One whose header is damaged is passed over with a warning.
std::vector<std::filesystem::path> list_checkpoints(
    const std::vector<std::filesystem::path>& folders);

/// The newest of them that is valid. Damaged ones are skipped with a warning.
std::optional<Checkpoint> read_newest_checkpoint(
    const std::vector<std::filesystem::path>& folders,
    bool maps_optimizers = false);

}  // namespace levin::detail
