#include <algorithm>
#include <limits>

#include <levin/compile/plan/call.h>

namespace levin::detail::compile {
namespace {

float rounded(const at::Scalar& number) {
  return number.isFloatingPoint() ? c10::convert<float>(number.toDouble())
                                  : static_cast<float>(number.toLong());
}

}  // namespace

at::Tensor stand_in(const Geometry& geometry) {
  return geometry.over(c10::Storage(c10::Storage::use_byte_size_t(),
                                    std::numeric_limits<int64_t>::max(),
                                    c10::DataPtr(nullptr, at::kMeta)));
}

Call::Call(const Tape& tape, const Operation& operation)
    : tape_(tape), operation_(operation), arguments_(operation.arguments) {
  for (const auto& [argument, element, value] : operation.inputs) {
    if (element == kNone) {
      arguments_[argument] = stand_in(tape.values[value].geometry);
    }
  }
}

bool Call::is_ordinary() const {
  const auto is_ordinary_value = [&](ValueId id) {
    const auto& [buffer, geometry] = tape_.values[id];
    const at::Tensor& constant = tape_.buffers[buffer].constant;
    return tape_.buffers[buffer].device.is_cpu() && geometry.numel() > 0 &&
           !geometry.is_conjugated && !geometry.is_negated &&
           !c10::isComplexType(geometry.type) &&
           !(constant.defined() && constant._is_zerotensor());
  };
  const auto is_ordinary_result = [&](ValueId id) {
    return id == kNone ? !operation_.written.empty() : is_ordinary_value(id);
  };

  const auto pins = operation_.op.schema().argumentIndexWithName("pin_memory");
  return !operation_.resizes && !operation_.results.empty() &&
         !(pins && arguments_[*pins].toOptional<bool>().value_or(false)) &&
         std::ranges::none_of(arguments_, &c10::IValue::isComplexDouble) &&
         std::ranges::all_of(operation_.results, is_ordinary_result) &&
         std::ranges::all_of(operation_.inputs, is_ordinary_value,
                             &Operation::Input::value);
}

bool Call::equals(size_t argument, int number) const {
  return arguments_[argument].isScalar() &&
         arguments_[argument].toScalar().toDouble() == number;
}

Expression Call::operator[](size_t argument) const {
  if (!arguments_[argument].isTensor()) {
    return {rounded(arguments_[argument].toScalar())};
  }
  const Value value = list(argument).at(0);
  const Buffer& buffer = tape_.buffers[value.buffer];
  return buffer.is_number() ? Expression{rounded(buffer.constant.item())}
                            : Expression{value};
}

std::vector<Value> Call::list(size_t argument) const {
  std::vector<Value> values;
  for (const Operation::Input& input : operation_.inputs) {
    if (input.argument == argument) {
      values.push_back(tape_.values[input.value]);
    }
  }
  return values;
}

const Value& Call::target() const {
  return tape_
      .values[operation_.written.empty() ? operation_.results.front()
                                         : operation_.inputs.front().value];
}

}  // namespace levin::detail::compile
