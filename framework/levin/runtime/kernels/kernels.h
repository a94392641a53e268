// The tuned kernels are registered at BackendSelect, a dispatch key just above
// CPU that these operators do not use. They therefore replace nothing, and can
// always redispatch to LibTorch's own (stock) kernel. Autograd runs above that
// key and is unchanged, so derivatives of any order use the tuned kernels too.
#pragma once

#include <c10/core/DispatchKeySet.h>

#include <levin/runtime/tuning.h>

namespace torch {
class Library;
}

namespace levin::detail {

/// Puts the tuned kernels into LibTorch's dispatcher, unless they are there.
void register_kernels();

/// The same for the kernels behind levin::RandomStream.
void register_own_generators();

/// It is never destroyed, since that would unregister its kernels.
torch::Library* new_library(c10::DispatchKey key);

void register_products(torch::Library& above_cpu);
void register_convolutions(torch::Library& above_cpu);
void register_layouts(torch::Library& above_autograd);
void register_pooling(torch::Library& above_cpu);
void register_bernoulli(torch::Library& above_cpu);
void register_activations(torch::Library& above_cpu);
void register_reductions(torch::Library& above_cpu);
void register_classification(torch::Library& above_cpu);

/// A channels-last weight makes a convolution, and the layers after it, work
/// in that layout. This gives one if the run asks for that.
at::Tensor weight_in_tuned_layout(c10::DispatchKeySet keys,
                                  const at::Tensor& input,
                                  const at::Tensor& weight);

/// The keys that lead on to the stock kernel.
inline c10::DispatchKeySet stock(c10::DispatchKeySet keys) {
  return keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER,
                                    c10::DispatchKey::BackendSelect);
}

/// Returns the calling thread's Tuning if the call is on dense CPU tensors, and
/// null otherwise.
inline Tuning* tuning_for(c10::DispatchKeySet keys) {
  return stock(keys).highestPriorityTypeId() == c10::DispatchKey::CPU
             ? Tuning::current()
             : nullptr;
}

}  // namespace levin::detail
