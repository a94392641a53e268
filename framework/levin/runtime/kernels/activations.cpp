// Routines for functions that LibTorch has no exact answer for either.
#include <ATen/ops/exp_ops.h>
#include <ATen/ops/log_ops.h>
#include <ATen/ops/sigmoid_ops.h>
#include <ATen/ops/sqrt_ops.h>
#include <ATen/ops/tanh_backward_ops.h>
#include <ATen/ops/tanh_ops.h>

#include <levin/runtime/kernels/add_routine.h>
#include <levin/support/threads.h>

namespace levin::detail {
namespace {

template <Primitive kFunction, int64_t kMostElements>
std::optional<Routine> elementwise(c10::ArrayRef<c10::IValue> arguments) {
  const at::Tensor& first = arguments.front().toTensor();
  for (const c10::IValue& argument : arguments) {
    if (!is_small_row(argument.toTensor(), kMostElements) ||
        argument.toTensor().sizes() != first.sizes()) {
      return std::nullopt;
    }
  }

  const auto run = [inputs = arguments.size(),
                    count = first.numel()](Addresses tensors) {
    apply(kFunction,
          {Elements{tensors[0], false}, Elements{tensors[inputs - 1], false}},
          tensors[inputs], count);
  };
  return Routine{.results = {at::DimVector(first.sizes())},
                 .run = run,
                 .function = kFunction};
}

}  // namespace

void register_activations(torch::Library& above_cpu) {
  namespace ops = at::_ops;
  using enum Primitive;

  // For more elements than these, LibTorch's threads are faster.
  constexpr int64_t kCheap = kElementsPerThread;
  constexpr int64_t kDear = kFewElements / 4;
  add_routine<ops::sqrt, elementwise<kSqrt, kCheap>>(above_cpu);
  add_routine<ops::exp, elementwise<kExp, kCheap>>(above_cpu);
  add_routine<ops::log, elementwise<kLog, kDear>>(above_cpu);
  add_routine<ops::sigmoid, elementwise<kSigmoid, kCheap>>(above_cpu);
  add_routine<ops::tanh, elementwise<kTanh, kCheap>>(above_cpu);
  add_routine<ops::tanh_backward, elementwise<kTanhBackward, kCheap>>(
      above_cpu);
}

}  // namespace levin::detail
