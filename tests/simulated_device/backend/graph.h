#pragma once

namespace simulated {

/// Lets at::accelerator::Graph capture on the device.
void register_graphs();

}  // namespace simulated
