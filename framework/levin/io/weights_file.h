// Files of weights, in whichever format they come.
#pragma once

#include <filesystem>

#include <levin/core/api.h>
#include <levin/io/saved_weights.h>

namespace levin::detail {

/// Reads a safetensors file, a .pt2 file or one from torch.save. A path that
/// ends in ".json" is the index of a model that is split over several such
/// files. For a file in another well-known format, the Error says what it is.
LEVIN_API SavedWeights read_weights_file(const std::filesystem::path& path,
                                         const WeightsQuery& query);

}  // namespace levin::detail
