// The key that ties a run's folder and its checkpoints to a run in MLflow.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace mlflow {

bool is_run_key(std::string_view text);

/// Returns `loaded` if it is not empty, or else the folder's key, or else a new
/// one. It leaves the key in the folder, for an evaluation after the fit.
std::string choose_run_key(const std::filesystem::path& folder,
                           const std::string& loaded);

}  // namespace mlflow
