#include <algorithm>

#include <fmt/format.h>

#include <levin/compile/record/buffer_table.h>
#include <levin/compile/record/operators.h>

namespace levin::detail::compile {
namespace {

bool has_boolean_index(const Operation& call, const Tape& tape) {
  return std::ranges::any_of(call.inputs, [&](const Operation::Input& input) {
    const at::ScalarType type = tape.values[input.value].geometry.type;
    return input.element != kNone && (type == at::kBool || type == at::kByte);
  });
}

/// torch::nn's attention asks this to find out whether it is self-attention.
bool is_answered_by_geometry(const Operation& equal, const Tape& tape) {
  const Value& one = tape.values[equal.inputs.at(0).value];
  const Value& other = tape.values[equal.inputs.at(1).value];
  return one == other || one.geometry.sizes != other.geometry.sizes;
}

bool returns_only_tensors(const c10::FunctionSchema& schema) {
  return std::ranges::all_of(schema.returns(), [](const c10::Argument& result) {
    return result.type()->isSubtypeOf(*c10::OptionalType::ofTensor()) ||
           result.type()->isSubtypeOf(*c10::ListType::ofTensors());
  });
}

bool is_plain_argument(const c10::IValue& value) {
  if (value.isList()) {
    return std::ranges::all_of(value.toListRef(), is_plain_argument);
  }
  return value.isNone() || value.isTensor() || value.isScalar() ||
         value.isString() || value.isDevice() || value.isGenerator();
}

}  // namespace

void check_reads_nothing(const Operation& call, const Tape& tape) {
  const std::string& name = call.op.operator_name().name;
  if (name == "aten::index") {
    if (has_boolean_index(call, tape)) {
      throw Refusal{.cause = "reads values to apply a boolean index"};
    }
    return;
  }
  if (name == "aten::equal" && is_answered_by_geometry(call, tape)) {
    return;
  }

  if (name == "aten::_local_scalar_dense") {
    throw Refusal{.cause = "reads a value with item()"};
  }
  if (call.op.hasTag(at::Tag::data_dependent_output) ||
      call.op.hasTag(at::Tag::dynamic_output_shape) ||
      (!is_from_aten(call.op) && !returns_only_tensors(call.op.schema()))) {
    throw Refusal{.cause = fmt::format("reads values with {}", name)};
  }
}

void check_plain_arguments(const Operation& call) {
  if (!std::ranges::all_of(call.arguments, is_plain_argument)) {
    throw Refusal{.cause = fmt::format("calls {}", name_of(call))};
  }
}

bool may_write_to(const c10::OperatorHandle& op, size_t argument) {
  // squeeze_ and its like only make the tensor another Value.
  if (op.hasTag(at::Tag::inplace_view)) {
    return argument == 0 &&
           op.operator_name().name.find("resize") != std::string::npos;
  }

  // The schemas of batch normalization do not say that it updates its
  // statistics.
  const c10::Argument& formal = op.schema().arguments()[argument];
  return (formal.alias_info() != nullptr && formal.alias_info()->isWrite()) ||
         formal.name().starts_with("running_");
}

bool is_from_aten(const c10::OperatorHandle& op) {
  return op.operator_name().name.starts_with("aten::");
}

}  // namespace levin::detail::compile
