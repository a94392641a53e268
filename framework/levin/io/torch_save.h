// State dicts that Python's torch.save wrote.
#pragma once

#include <filesystem>

#include <levin/core/api.h>
#include <levin/core/state_dict.h>

namespace levin::detail {

bool is_torch_save(const std::filesystem::path& path);

/// Reads a dict of tensors, or the "state_dict" of a Lightning checkpoint.
LEVIN_API StateDict read_torch_save(const std::filesystem::path& path);

}  // namespace levin::detail
