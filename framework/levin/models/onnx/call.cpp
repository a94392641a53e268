#include <ATen/ScalarOps.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/result_type.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/models/onnx/call.h>

namespace levin::detail::onnx {
namespace {

const Translation* find_translation(std::string_view name) {
  static const Translations all = [] {
    Translations joined;
    for (const auto part :
         {elementwise_translations, reduction_translations,
          indexing_translations, layer_translations, spatial_translations}) {
      joined.merge(part());
    }
    return joined;
  }();

  constexpr std::string_view kLibrary = "aten::";
  if (!name.starts_with(kLibrary)) {
    return nullptr;
  }
  name.remove_prefix(kLibrary.size());
  name.remove_suffix(name.ends_with('_') ? 1 : 0);

  const auto found = all.find(name);
  return found == all.end() ? nullptr : &found->second;
}

}  // namespace

bool is_batch_norm(const compile::Operation& operation) {
  return compile::name_of(operation).find("batch_norm") != std::string::npos;
}

std::optional<Each<compile::ValueId>> Call::Argument::value() const {
  const auto& inputs = call_.operation().inputs;
  for (size_t place = 0; place < inputs.size(); ++place) {
    if (inputs[place].argument == position_ &&
        inputs[place].element == element_) {
      Each<compile::ValueId> value;
      for (size_t i = 0; i < kRecordings; ++i) {
        value[i] = call_.operations_[i]->inputs[place].value;
      }
      return value;
    }
  }
  return std::nullopt;
}

Each<c10::IValue> Call::Argument::values() const {
  if (!position_) {
    throw Untranslatable{"in this overload"};
  }

  Each<c10::IValue> values;
  for (size_t i = 0; i < kRecordings; ++i) {
    const c10::IValue& whole = call_.operations_[i]->arguments.at(*position_);
    values[i] =
        element_ == compile::kNone ? whole : whole.toListRef().at(element_);
  }
  return values;
}

c10::IValue Call::Argument::fixed() const {
  const Each<c10::IValue> all = values();
  for (const c10::IValue& other : all) {
    if (!compile::is_same_argument(other, all.front())) {
      throw Untranslatable{"with a setting that depends on the batch size"};
    }
  }
  return all.front();
}

bool Call::Argument::is_given() const {
  if (!position_) {
    return false;
  }
  const c10::IValue first = values().front();
  return first.isTensor() ? is_tensor() : !first.isNone();
}

Wire Call::Argument::wire() const {
  const auto tensor = value();
  return tensor ? call_.recordings_.read(*tensor)
                : call_.recordings_.number(values());
}

Wire Call::Argument::wire(at::ScalarType type) const {
  return call_.graph.cast(wire(), type);
}

Sizes Call::Argument::sizes() const {
  const auto tensor = value();
  return tensor ? call_.recordings_.layout_of(*tensor).sizes : Sizes();
}

std::vector<Call::Argument> Call::Argument::elements() const {
  std::vector<Argument> elements;
  const c10::IValue list = values().front();
  elements.reserve(list.toListRef().size());
  for (size_t i = 0; i < list.toListRef().size(); ++i) {
    elements.emplace_back(call_, position_, static_cast<int32_t>(i));
  }
  return elements;
}

Integers Call::Argument::integers() const {
  const c10::IValue value = fixed();
  return value.isInt() ? Integers{value.toInt()} : value.toIntVector();
}

Sizes Call::Argument::size_list() const {
  Sizes sizes;
  for (const Argument& element : elements()) {
    const Each<c10::IValue> all = element.values();
    sizes.push_back(Size::of([&](size_t i) { return all[i].toInt(); }));
  }
  return sizes;
}

int64_t Call::Argument::axis(int64_t rank) const {
  return c10::maybe_wrap_dim(integer(), rank);
}

Call::Argument Call::operator[](const char* name) const {
  const auto position = operation().op.schema().argumentIndexWithName(name);
  return {*this, position ? std::optional<size_t>(*position) : std::nullopt};
}

/// The new tensors that it returns, and then the arguments that it writes to.
std::vector<std::optional<Each<compile::ValueId>>> Call::targets() const {
  std::vector<std::optional<Each<compile::ValueId>>> found;
  for (size_t result = 0; result < operation().results.size(); ++result) {
    Each<compile::ValueId> value;
    for (size_t i = 0; i < kRecordings; ++i) {
      value[i] = operations_[i]->results[result];
    }
    found.push_back(value[0] == compile::kNone ? std::nullopt
                                               : std::optional(value));
  }
  if (std::ranges::none_of(found,
                           [](const auto& one) { return one.has_value(); })) {
    found.clear();  // it works in place
  }
  if (is_batch_norm(operation())) {
    return found;
  }

  const auto& formals = operation().op.schema().arguments();
  for (const compile::Operation::Input& input : operation().inputs) {
    const c10::AliasInfo* alias = formals[input.argument].alias_info();
    if (alias != nullptr && alias->isWrite()) {
      found.push_back(Argument(*this, input.argument, input.element).value());
    }
  }
  return found;
}

at::ScalarType Call::type(size_t result) const {
  return recordings_.layout_of(targets().at(result).value()).type;
}

Sizes Call::sizes(size_t result) const {
  return recordings_.layout_of(targets().at(result).value()).sizes;
}

at::ScalarType Call::common_type() const {
  const auto stand_in = [&](const Argument& argument) {
    const auto value = argument.value();
    if (!value) {
      return at::native::wrapped_scalar_tensor(argument.values()[0].toScalar());
    }

    const compile::Tape& tape = recordings_.tape(0);
    const auto& [id, geometry] = tape.values[value->front()];
    return tape.buffers[id].is_number()
               ? tape.buffers[id].constant
               : at::empty(Integers(geometry.sizes.size(), 1), geometry.type);
  };
  return at::result_type(stand_in(at(0)), stand_in(at(1)));
}

std::optional<Wire> Call::folded() const {
  const auto is_like_first = [&](const compile::Operation* other) {
    return std::ranges::equal(other->arguments, operation().arguments,
                              compile::is_same_argument);
  };
  if (!operation().inputs.empty() || operation().is_random ||
      operation().results.size() != 1 ||
      !std::ranges::all_of(operations_, is_like_first)) {
    return std::nullopt;
  }

  std::vector<c10::IValue> stack = operation().arguments;
  operation().op.callBoxed(stack);
  return graph.constant(stack.front().toTensor());
}

/// So that one error can name the operations before this one too.
std::vector<Wire> Call::readable_inputs() const {
  std::vector<Wire> wires;
  for (const compile::Operation::Input& input : operation().inputs) {
    try {
      wires.push_back(Argument(*this, input.argument, input.element).wire());
    } catch (const Untranslatable&) {
      continue;
    }
  }
  return wires;
}

void Call::translate() {
  const std::string& name = operation().op.operator_name().name;
  const auto outputs = targets();
  if (outputs.empty()) {
    return;  // it is only a check
  }

  std::vector<Wire> results;
  std::string problem = "one of the results of " + name;
  try {
    const Translation* translation = find_translation(name);
    if (translation != nullptr && !operation().resizes) {
      results = translation->run(*this);
    } else if (const auto constant = folded()) {
      results = {*constant};
    } else {
      problem = name;
    }
  } catch (const Untranslatable& refusal) {
    problem = name + " " + refusal.reason;
  }

  const std::vector<Wire> inputs =
      results.empty() ? readable_inputs() : std::vector<Wire>();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i]) {
      recordings_.write(*outputs[i],
                        i < results.size()
                            ? results[i]
                            : graph.untranslated(problem, type(i), inputs));
    }
  }
}

}  // namespace levin::detail::onnx
