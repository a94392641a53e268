#pragma once

#include <levin/core/tensor.h>

namespace levin::detail {

/// `tensor` on `device`. From the CPU it goes through pinned memory,
/// so the host does not wait for it. A large one travels on a stream of its
/// own, beside the work that the device has been given already.
at::Tensor upload(const at::Tensor& tensor, at::Device device);

}  // namespace levin::detail
