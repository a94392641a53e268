// What CUDA allows in a call, and what the call costs there.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace simulated {

using Arguments = c10::ArrayRef<c10::IValue>;

/// The device that the call runs on. Throws if an argument is on another one.
c10::Device device_of_call(const c10::OperatorHandle& op, Arguments arguments);

/// Adds the call, and any wait that it needs, to the counts.
void count(const c10::OperatorHandle& op, Arguments arguments);

/// CUDA divides by a number by multiplying with its reciprocal, which rounds
/// differently. This returns the operator to run, and changes the arguments to
/// suit it.
c10::OperatorHandle rounding_as_cuda(const c10::OperatorHandle& op,
                                     torch::jit::Stack& stack);

/// Whether a GPU would find this error inside the kernel. It cannot throw from
/// there: an assertion fails, and the process can never use the GPU again.
bool is_device_assertion(const c10::FunctionSchema& schema,
                         const c10::Error& error);

}  // namespace simulated
