#include <torch/library.h>

#include <levin/runtime/kernels/kernels.h>

namespace levin::detail {

void register_kernels() {
  const auto library_at = [](c10::DispatchKey key) {
    // The library is never destroyed, since that would unregister its kernels.
    return new torch::Library(torch::Library::IMPL, "aten", key, __FILE__,
                              __LINE__);
  };
  static auto* const above_cpu = library_at(c10::DispatchKey::BackendSelect);
  static auto* const above_autograd = library_at(c10::DispatchKey::AutogradCPU);

  register_products(*above_cpu);
  register_layouts(*above_cpu, *above_autograd);
  register_pooling(*above_cpu);
  register_bernoulli(*above_cpu);
  register_activations(*above_cpu);
  register_reductions(*above_cpu);
  register_classification(*above_cpu);
}

}  // namespace levin::detail
