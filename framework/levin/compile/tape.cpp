#include <algorithm>
#include <bit>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/compile/tape.h>
#include <levin/core/tensors.h>

namespace levin::detail::compile {
namespace {

using Difference = std::optional<std::string>;

bool holds_numbers(const at::Tensor& constant) {
  return !constant.is_meta() && !constant._is_zerotensor();
}

std::string constant_text(const at::Tensor& constant) {
  return holds_numbers(constant) ? c10::str(constant.item())
                                 : describe(constant);
}

std::string changed(std::string_view before, std::string_view now) {
  return fmt::format("was {} and is now {}", before, now);
}

class Comparison {
 public:
  Comparison(const Tape& before, const Tape& now)
      : before_(before), now_(now) {}

  Difference operator()(const Operation& old, const Operation& fresh) const {
    const auto about = [&](size_t argument, const std::string& change) {
      return fmt::format("the argument \"{}\" of {} {}",
                         old.op.schema().arguments()[argument].name(),
                         name_of(old), change);
    };

    for (size_t i = 0; i < old.arguments.size(); ++i) {
      if (!is_same_argument(old.arguments[i], fresh.arguments[i])) {
        return about(i, changed(c10::str(old.arguments[i]),
                                c10::str(fresh.arguments[i])));
      }
    }
    if (old.inputs != fresh.inputs || old.results != fresh.results ||
        old.modes != fresh.modes) {
      return name_of(old) + " has other tensors than before";
    }
    for (const Operation::Input& input : old.inputs) {
      if (const auto change = of_value(input.value)) {
        return about(input.argument, *change);
      }
    }
    return std::nullopt;
  }

  Difference operator()(const HostCall& old, const HostCall& fresh) const {
    if (old.object != fresh.object || old.inputs != fresh.inputs ||
        old.result != fresh.result) {
      return old.label + " has other arguments than before";
    }
    for (const ValueId input : old.inputs) {
      if (const auto change = of_value(input)) {
        return fmt::format("a tensor of {} {}", old.label, *change);
      }
    }
    return std::nullopt;
  }

 private:
  Difference of_value(ValueId id) const {
    const Value& old = before_.values[id];
    const Value& fresh = now_.values[id];
    if (old != fresh) {
      const auto text = [](const Geometry& geometry) {
        return fmt::format("[{}] from element {}",
                           fmt::join(geometry.sizes, ", "), geometry.offset);
      };
      return changed(text(old.geometry), text(fresh.geometry));
    }

    const Buffer& one = before_.buffers[old.buffer];
    const Buffer& other = now_.buffers[fresh.buffer];
    if (one.kind != other.kind || one.storage != other.storage) {
      return "is another tensor than before";
    }
    if (one.constant.defined() && holds_numbers(one.constant) &&
        holds_numbers(other.constant) &&
        bytes_of(one.constant) != bytes_of(other.constant)) {
      return changed(constant_text(one.constant),
                     constant_text(other.constant));
    }
    return std::nullopt;
  }

  const Tape& before_;
  const Tape& now_;
};

}  // namespace

std::vector<BufferId> Tape::buffers_of(std::span<const ValueId> ids) const {
  std::vector<BufferId> found;
  for (const ValueId id : ids) {
    if (id != kNone) {
      found.push_back(values[id].buffer);
    }
  }
  return found;
}

std::vector<BufferId> Tape::inputs_of(const Operation& operation) const {
  std::vector<BufferId> ids;
  ids.reserve(operation.inputs.size());
  for (const Operation::Input& input : operation.inputs) {
    ids.push_back(values[input.value].buffer);
  }
  return ids;
}

std::vector<BufferId> Tape::inputs_of(const Instruction& instruction) const {
  if (const auto* kernel = std::get_if<Kernel>(&instruction)) {
    std::vector<BufferId> ids(kernel->operands.size());
    std::ranges::transform(kernel->operands, ids.begin(),
                           &Kernel::Operand::buffer);
    return ids;
  }
  const auto* call = std::get_if<HostCall>(&instruction);
  return call != nullptr ? buffers_of(call->inputs)
                         : inputs_of(std::get<Operation>(instruction));
}

std::vector<BufferId> Tape::results_of(const Operation& operation) const {
  return buffers_of(operation.results);
}

std::vector<BufferId> Tape::results_of(const Instruction& instruction) const {
  if (const auto* call = std::get_if<HostCall>(&instruction)) {
    return buffers_of({&call->result, 1});
  }
  const auto* operation = std::get_if<Operation>(&instruction);
  return operation != nullptr ? results_of(*operation)
                              : std::vector<BufferId>();
}

std::vector<BufferId> Tape::written_by(const Instruction& instruction) {
  if (const auto* operation = std::get_if<Operation>(&instruction)) {
    return operation->written;
  }
  std::vector<BufferId> ids;
  if (const auto* kernel = std::get_if<Kernel>(&instruction)) {
    for (const Kernel::Operand& operand : kernel->operands) {
      if (operand.is_written) {
        ids.push_back(operand.buffer);
      }
    }
  }
  return ids;
}

std::string name_of(const Operation& operation) {
  return c10::toString(operation.op.operator_name());
}

std::string name_of(const Instruction& instruction) {
  if (const auto* kernel = std::get_if<Kernel>(&instruction)) {
    return kernel->label;
  }
  const auto* call = std::get_if<HostCall>(&instruction);
  return call != nullptr ? call->label
                         : name_of(std::get<Operation>(instruction));
}

bool is_same_argument(const c10::IValue& one, const c10::IValue& other) {
  if (one.isDouble() && other.isDouble()) {
    return std::bit_cast<uint64_t>(one.toDouble()) ==
           std::bit_cast<uint64_t>(other.toDouble());
  }
  if (one.isList() && other.isList()) {
    return std::ranges::equal(one.toListRef(), other.toListRef(),
                              is_same_argument);
  }
  if (one.isTensor() || other.isTensor()) {
    return one.isTensor() == other.isTensor();
  }
  return one.isGenerator() ? one.is(other) : one == other;
}

std::optional<std::string> difference(const Tape& before, const Tape& now) {
  const auto& old = before.instructions;
  const auto& fresh = now.instructions;
  const Comparison compare(before, now);

  for (size_t i = 0; i < std::max(old.size(), fresh.size()); ++i) {
    const auto name_in = [i](const std::vector<Instruction>& instructions) {
      return i < instructions.size() ? name_of(instructions[i]) : "the end";
    };
    if (name_in(old) != name_in(fresh)) {
      return fmt::format("operation {} {}", i + 1,
                         changed(name_in(old), name_in(fresh)));
    }
    const auto* call = std::get_if<HostCall>(&old[i]);
    if (auto found = call != nullptr
                         ? compare(*call, std::get<HostCall>(fresh[i]))
                         : compare(std::get<Operation>(old[i]),
                                   std::get<Operation>(fresh[i]))) {
      return found;
    }
  }
  return std::nullopt;
}

}  // namespace levin::detail::compile
