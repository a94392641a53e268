#pragma once

#include <levin/core/tensor.h>

namespace levin::detail {

/// `tensor` on `device`. From the CPU it goes through pinned memory,
/// so the host does not wait for it. A large one travels on a stream of its
/// own, beside the work that the device has been given already.
at::Tensor upload(const at::Tensor& tensor, at::Device device);

/// `mask` on the CPU. It needs no wait for the device if this thread has
/// uploaded that mask lately, and nothing has changed it since.
at::Tensor mask_on_host(const at::Tensor& mask);

}  // namespace levin::detail
