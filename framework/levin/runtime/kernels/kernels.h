// The tuned kernels sit at BackendSelect, a dispatch key just above the CPU's
// that these operators leave free. So they replace nothing, the stock kernel
// is always one redispatch away, and autograd above them is untouched:
// derivatives of any order come back through here by themselves.
#pragma once

#include <c10/core/DispatchKeySet.h>

#include <levin/runtime/tuning.h>

namespace torch {
class Library;
}

namespace levin::detail {

/// Puts the tuned kernels into LibTorch's dispatcher. Call it once.
void register_kernels();

void register_products(torch::Library& above_cpu);
void register_layouts(torch::Library& above_cpu,
                      torch::Library& above_autograd);
void register_pooling(torch::Library& above_cpu);
void register_bernoulli(torch::Library& above_cpu);
void register_small_operations(torch::Library& above_cpu);

/// The keys that lead on to the stock kernel.
inline c10::DispatchKeySet stock(c10::DispatchKeySet keys) {
  return keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER,
                                    c10::DispatchKey::BackendSelect);
}

/// The thread's tuning, if the call is one on dense CPU tensors.
inline Tuning* tuning_for(c10::DispatchKeySet keys) {
  return stock(keys).highestPriorityTypeId() == c10::DispatchKey::CPU
             ? Tuning::current()
             : nullptr;
}

}  // namespace levin::detail
