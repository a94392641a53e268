// safetensors holds only dense tensors, and has no type for complex128. Such
// tensors are stored as several plain ones, whose names are the tensor's name,
// "@", and what the part is.
#pragma once

#include <levin/core/state_dict.h>

namespace levin::detail {

StateDict encode_tensors(const StateDict& tensors);

/// Parts that do not make a valid tensor are an Error.
StateDict decode_tensors(const StateDict& stored);

}  // namespace levin::detail
