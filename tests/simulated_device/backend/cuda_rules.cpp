#include "simulated_device/backend/cuda_rules.h"

#include <algorithm>
#include <set>
#include <string_view>

#include <ATen/DeviceAccelerator.h>
#include <ATen/ScalarOps.h>

#include "simulated_device/backend/memory.h"
#include "simulated_device/backend/queue.h"

namespace simulated {
namespace {

std::vector<at::Tensor> tensors_in(const c10::IValue& value) {
  const bool is_list = value.isTensorList() || value.isOptionalTensorList();
  std::vector<at::Tensor> tensors;
  for (const auto& item : is_list ? value.toListRef() : Arguments(value)) {
    if (item.isTensor() && item.toTensor().defined()) {
      tensors.push_back(item.toTensor());
    }
  }
  return tensors;
}

bool holds_indices(const c10::Argument& argument) {
  return argument.name() == "indices" &&
         argument.type()->kind() == c10::TypeKind::ListType;
}

/// Whether CUDA's kernel can take this argument by value.
bool takes_scalar(const c10::OperatorHandle& op,
                  const c10::Argument& argument) {
  const std::string& name = op.schema().name();
  if (name.starts_with("aten::lerp")) {
    return argument.name() == "weight";
  }
  if (name.starts_with("aten::_foreach_")) {
    return argument.type()->kind() == c10::TypeKind::TensorType;
  }
  if (name == "aten::equal" || name.starts_with("aten::addc")) {
    return false;
  }
  return op.hasTag(at::Tag::pointwise) || name == "aten::where" ||
         argument.name() == "value" || argument.name() == "values" ||
         argument.name() == "lr" ||
         // In place, the comparisons lack the tag.
         argument.name() == "other";
}

bool may_be_on_host(const c10::OperatorHandle& op,
                    const c10::Argument& argument, const at::Tensor& tensor) {
  if (holds_indices(argument) || argument.name() == "scalars") {
    return true;
  }
  const bool is_written =
      argument.alias_info() != nullptr && argument.alias_info()->isWrite();
  return tensor.dim() == 0 && !is_written && takes_scalar(op, argument);
}

c10::Device first_device_in(Arguments arguments) {
  for (const c10::IValue& value : arguments) {
    if (value.isDevice() && value.toDevice().has_index()) {
      return value.toDevice();
    }
    for (const at::Tensor& tensor : tensors_in(value)) {
      if (tensor.is_privateuseone()) {
        return tensor.device();
      }
    }
  }
  return {kDevice, at::accelerator::getDeviceIndex()};
}

bool launches_kernel(const c10::FunctionSchema& schema) {
  static const std::set<std::string_view> kBookkeeping = {
      "aten::empty", "aten::empty_strided", "aten::resize_",
      "aten::set_",  "aten::is_set_to",     "aten::_local_scalar_dense"};
  const bool is_view = !schema.returns().empty() &&
                       schema.returns()[0].alias_info() != nullptr &&
                       !schema.returns()[0].alias_info()->isWrite();
  return !is_view && !kBookkeeping.contains(schema.name());
}

/// A mask is turned into positions first, and the host must learn how many.
void count_waits_for_indices(const std::string& name,
                             const c10::IValue& indices) {
  for (const at::Tensor& index : tensors_in(indices)) {
    if (index.is_cpu()) {
      count_blocking_upload(name);
    } else if (index.scalar_type() == at::kBool) {
      count_read_back(name);
    }
  }
}

}  // namespace

c10::Device device_of_call(const c10::OperatorHandle& op, Arguments arguments) {
  const c10::FunctionSchema& schema = op.schema();
  const c10::Device device = first_device_in(arguments);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::Argument& argument = schema.arguments()[i];
    for (const at::Tensor& tensor : tensors_in(arguments[i])) {
      TORCH_CHECK(tensor.device() == device ||
                      (tensor.is_cpu() && may_be_on_host(op, argument, tensor)),
                  "Expected all tensors to be on the same device, but ",
                  schema.name(), " runs on ", device, " and its argument \"",
                  argument.name(), "\" is on ", tensor.device());
    }
  }
  return device;
}

void count(const c10::OperatorHandle& op, Arguments arguments) {
  const c10::FunctionSchema& schema = op.schema();
  if (launches_kernel(schema)) {
    count_call(schema.name());
  }

  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::Argument& argument = schema.arguments()[i];
    if (holds_indices(argument)) {
      count_waits_for_indices(schema.name(), arguments[i]);
      return;
    }
    if (argument.name() == "output_size" && arguments[i].isInt()) {
      return;
    }
  }
  if (op.hasTag(at::Tag::data_dependent_output) ||
      op.hasTag(at::Tag::dynamic_output_shape)) {
    count_read_back(schema.name());
  }
}

c10::OperatorHandle rounding_as_cuda(const c10::OperatorHandle& op,
                                     torch::jit::Stack& stack) {
  const auto& [name, overload] = op.operator_name();
  if ((name != "aten::div" && name != "aten::div_") || overload != "Tensor") {
    return op;
  }
  const at::Tensor& dividend = stack[stack.size() - 2].toTensor();
  const at::Tensor& divisor = stack.back().toTensor();
  if (!dividend.is_floating_point() ||
      !divisor.unsafeGetTensorImpl()->is_wrapped_number() ||
      divisor.is_complex()) {
    return op;
  }
  stack.back() = at::native::wrapped_scalar_tensor(1 / divisor.item<double>());
  return c10::Dispatcher::singleton().findSchemaOrThrow(
      name == "aten::div" ? "aten::mul" : "aten::mul_", "Tensor");
}

bool is_device_assertion(const c10::FunctionSchema& schema,
                         const c10::Error& error) {
  constexpr std::array kSigns = {"is out of bounds", "index out of range",
                                 "should be between 0 and 1"};
  return schema.name() == "aten::_assert_async" ||
         std::ranges::any_of(kSigns, [&](const char* sign) {
           return error.msg().find(sign) != std::string::npos;
         });
}

}  // namespace simulated
