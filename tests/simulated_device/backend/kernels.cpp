// Every operator runs the CPU's kernel, on the device's memory.
#include <cstdlib>
#include <iostream>

#include <ATen/OpMathType.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty_like.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include "simulated_device/backend/cuda_rules.h"
#include "simulated_device/backend/generator.h"
#include "simulated_device/backend/host_aliases.h"
#include "simulated_device/backend/memory.h"
#include "simulated_device/backend/queue.h"

namespace simulated {
namespace {

bool takes_generator(const c10::Argument& argument) {
  const auto optional = argument.type()->cast<c10::OptionalType>();
  return optional &&
         optional->getElementType()->kind() == c10::TypeKind::GeneratorType;
}

/// Autograd leaves it to a _foreach_ kernel to mark its tensors as changed.
void bump_versions(const c10::FunctionSchema& schema, Arguments arguments) {
  if (schema.name().starts_with("aten::_foreach_") &&
      schema.name().ends_with('_')) {
    for (const c10::IValue& item : arguments.front().toListRef()) {
      if (!item.toTensor().is_inference()) {
        item.toTensor().unsafeGetTensorImpl()->bump_version();
      }
    }
  }
}

void run_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const size_t first = stack->size() - schema.arguments().size();
  const Arguments arguments = Arguments(*stack).slice(first);
  const c10::Device device = device_of_call(op, arguments);
  count(op, arguments);
  bump_versions(schema, arguments);
  const c10::OperatorHandle kernel = rounding_as_cuda(op, *stack);

  const c10::DeviceGuard current(device);
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(
      c10::autocast_dispatch_keyset);
  HostAliases aliases(device);
  for (size_t i = 0; i < schema.arguments().size(); ++i) {
    c10::IValue& value = (*stack)[first + i];
    if (takes_generator(schema.arguments()[i])) {
      value = host_generator(value.isNone() ? default_generator(device.index())
                                            : value.toGenerator());
    } else {
      value = aliases.to_host(value);
    }
  }

  try {
    kernel.callBoxed(stack);
  } catch (const c10::Error& error) {
    if (is_device_assertion(schema, error)) {
      std::cerr << "device-side assertion in " << schema.name() << ": "
                << error.msg() << '\n';
      std::abort();
    }
    throw;
  }

  aliases.update_arguments();
  for (size_t i = first; i < stack->size(); ++i) {
    (*stack)[i] = aliases.to_device((*stack)[i]);
  }
}

at::Tensor copy_from(const at::Tensor& source, const at::Tensor& target,
                     bool non_blocking) {
  const std::string name = "aten::copy_";
  const at::Tensor& host_side = source.is_cpu() ? source : target;
  const bool is_asynchronous = non_blocking && host_side.is_cpu() &&
                               !host_side.is_sparse() &&
                               is_pinned(host_side.storage().data());
  if (source.numel() > 0) {
    count_call(name);
    if (target.is_cpu() && !is_asynchronous) {
      count_read_back(name);
    } else if (source.is_cpu() && !is_asynchronous) {
      count_blocking_upload(name);
    }
  }

  const c10::Device device = (target.is_cpu() ? source : target).device();
  const c10::DeviceGuard current(device);
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  HostAliases aliases(device);
  if (target.is_cpu() && is_asynchronous) {
    enqueue_download(target, aliases.to_host(source));
  } else {
    aliases.to_host(target).copy_(aliases.to_host(source));
    aliases.update_arguments();
  }
  return target;
}

at::Tensor& copy_sparse(at::Tensor& target, const at::Tensor& source,
                        bool non_blocking) {
  copy_from(source, target, non_blocking);
  return target;
}

/// The CPU's kernel would draw from the CPU's generator.
std::tuple<at::Tensor, at::Tensor> dropout(const at::Tensor& input, double rate,
                                           std::optional<bool> is_training) {
  const double kept = is_training.value_or(true) ? 1 - rate : 1;
  const at::Tensor mask = at::empty_like(input, at::kBool).bernoulli_(kept);
  return {input.mul(mask).mul_(kept == 0 ? 0 : 1 / kept), mask};
}

/// CUDA multiplies the sum by a reciprocal, where the CPU divides.
at::Tensor mean(const at::Tensor& input, at::OptionalIntArrayRef dims,
                bool keeps_dims, std::optional<at::ScalarType> asked) {
  const at::ScalarType type = asked.value_or(input.scalar_type());
  TORCH_CHECK(at::isFloatingType(type) || at::isComplexType(type),
              "mean(): expected a floating-point type, found ", type);
  const at::Tensor sum = input.sum(dims, keeps_dims, at::toOpMathType(type));
  const double factor =
      static_cast<double>(sum.numel()) / static_cast<double>(input.numel());
  return sum.mul_(factor).to(type);
}

void record_stream(at::Tensor&, at::Stream) {}

/// Module::to replaces a parameter's data, which LibTorch by itself allows only
/// between the devices that it knows.
bool can_replace_data(const at::Tensor& tensor, const at::Tensor& data) {
  const bool is_possible = tensor.layout() == data.layout();
  if (is_possible && tensor.is_sparse()) {
    // A sparse tensor asks again, and is only content with equal keys.
    tensor.unsafeGetTensorImpl()->_change_backend_component_keys(data.device());
  }
  return is_possible;
}

/// Without a kernel of its own, an operator may be split into many calls, or go
/// to one that the CPU lacks.
bool needs_own_kernel(const c10::OperatorHandle& op, c10::DispatchKey cpu) {
  const std::string& name = op.operator_name().name;
  if (!name.starts_with("aten::") || name == "aten::copy_" ||
      name == "aten::native_dropout" ||
      op.operator_name() == c10::OperatorName("aten::mean", "dim")) {
    return false;
  }
  return op.hasKernelForDispatchKey(cpu) ||
         (cpu == c10::DispatchKey::CPU &&
          (name.starts_with("aten::_foreach_") || name == "aten::convolution" ||
           name == "aten::convolution_backward"));
}

void borrow_kernels(torch::Library& library, c10::DispatchKey cpu) {
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (needs_own_kernel(dispatcher.findOp(name).value(), cpu)) {
      library.impl(c10::toString(name).c_str(),
                   torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
    }
  }
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  borrow_kernels(library, c10::DispatchKey::CPU);
  library.impl("_copy_from", &copy_from);
  library.impl("mean.dim", &mean);
  library.impl("native_dropout", &dropout);
  library.impl("record_stream", &record_stream);
  library.impl("_has_compatible_shallow_copy_type", &can_replace_data);
}

// LibTorch would resolve such a view by copying it, without end.
TORCH_LIBRARY_IMPL(aten, Conjugate, library) {
  library.impl("_copy_from", torch::CppFunction::makeFallthrough());
}

TORCH_LIBRARY_IMPL(aten, Negative, library) {
  library.impl("_copy_from", torch::CppFunction::makeFallthrough());
}

TORCH_LIBRARY_IMPL(aten, SparsePrivateUse1, library) {
  borrow_kernels(library, c10::DispatchKey::SparseCPU);
  library.impl("copy_", &copy_sparse);
  library.impl("_has_compatible_shallow_copy_type", &can_replace_data);
}

}  // namespace simulated
