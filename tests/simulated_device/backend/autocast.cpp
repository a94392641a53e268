// Autocast with CUDA's lists of operators, which differ from the CPU's.
#include <ATen/autocast_mode.h>
#include <torch/library.h>

#include "simulated_device/backend/memory.h"

namespace simulated {
namespace {

using at::autocast::CastPolicy;

at::ScalarType type_for(CastPolicy policy, c10::ArrayRef<c10::IValue> values) {
  const at::ScalarType narrow = at::autocast::get_autocast_dtype(kDevice);
  if (policy != CastPolicy::promote) {
    return policy == CastPolicy::fp32 ? at::kFloat : narrow;
  }
  at::ScalarType widest = narrow;
  for (const c10::IValue& value : values) {
    if (value.isTensor() && value.toTensor().defined()) {
      widest = at::autocast::prioritize(widest, value.toTensor(), kDevice);
    }
  }
  return widest;
}

template <CastPolicy policy>
void cast_and_call(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(
      c10::DispatchKey::AutocastPrivateUse1);
  const size_t count = op.schema().arguments().size();
  const at::ScalarType type = type_for(policy, torch::jit::last(*stack, count));

  for (size_t i = stack->size() - count; i < stack->size(); ++i) {
    c10::IValue& value = (*stack)[i];
    if (value.isTensor()) {
      value = at::autocast::cached_cast(type, value.toTensor(), kDevice);
    } else if (value.isTensorList()) {
      const auto tensors = value.toTensorVector();
      value = at::autocast::cached_cast(type, at::TensorList(tensors), kDevice);
    }
  }
  op.callBoxed(stack);
}

void refuse(const c10::OperatorHandle& op, torch::jit::Stack*) {
  TORCH_CHECK(false, op.schema().name(), " is unsafe to autocast");
}

template <CastPolicy policy>
void cast_in(torch::Library& library, std::string name) {
  // The lists give an overload as "name, overload".
  if (const size_t comma = name.find(", "); comma != std::string::npos) {
    name.replace(comma, 2, ".");
  }
  library.impl(
      name.c_str(),
      torch::CppFunction::makeFromBoxedFunction<&cast_and_call<policy>>());
}

}  // namespace

#define NARROW(...) \
  cast_in<CastPolicy::lower_precision_fp>(library, #__VA_ARGS__);
#define FLOAT32(...) cast_in<CastPolicy::fp32>(library, #__VA_ARGS__);
#define WIDEST(...) cast_in<CastPolicy::promote>(library, #__VA_ARGS__);

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, library) {
  AT_FORALL_LOWER_PRECISION_FP(NARROW)
  AT_FORALL_FP32(FLOAT32)
  AT_FORALL_FP32_SET_OPT_DTYPE(FLOAT32)
  AT_FORALL_PROMOTE(WIDEST)
  library.impl("binary_cross_entropy",
               torch::CppFunction::makeFromBoxedFunction<&refuse>());
}

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFallthrough());
}

}  // namespace simulated
