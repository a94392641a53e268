#include <mutex>

#include <torch/library.h>

#include <levin/runtime/kernels/kernels.h>

namespace levin::detail {

torch::Library* new_library(c10::DispatchKey key) {
  return new torch::Library(torch::Library::IMPL, "aten", key, __FILE__,
                            __LINE__);
}

void register_kernels() {
  static std::once_flag once;
  std::call_once(once, [] {
    static auto* const above_cpu = new_library(c10::DispatchKey::BackendSelect);
    static auto* const above_autograd =
        new_library(c10::DispatchKey::AutogradCPU);

    register_products(*above_cpu);
    register_convolutions(*above_cpu);
    register_layouts(*above_autograd);
    register_pooling(*above_cpu);
    register_bernoulli(*above_cpu);
    register_activations(*above_cpu);
    register_reductions(*above_cpu);
    register_classification(*above_cpu);
  });
}

}  // namespace levin::detail
