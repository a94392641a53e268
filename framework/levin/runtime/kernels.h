#pragma once

namespace levin::detail {

/// Puts the tuned kernels into LibTorch's dispatcher. Call it once.
void register_kernels();

}  // namespace levin::detail
