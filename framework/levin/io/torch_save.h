// State dicts that Python's torch.save wrote.
#pragma once

#include <filesystem>

#include <levin/io/saved_weights.h>

namespace levin::detail {

/// Reads a dict of tensors, which may lie inside other dicts and lists. It is
/// an Error if the query leaves a doubt about which dict is meant.
SavedWeights read_torch_save(const std::filesystem::path& path,
                             const WeightsQuery& query);

}  // namespace levin::detail
