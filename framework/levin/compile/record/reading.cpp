#include <algorithm>
#include <ranges>
#include <set>

#include <levin/compile/record/operators.h>
#include <levin/compile/record/reading.h>

namespace levin::detail::compile {
namespace {

/// What comes from weights would take a forward pass to find out.
bool is_at_hand(const Buffer& buffer, const Tape& tape) {
  if (buffer.kind == Buffer::Kind::kState && !buffer.constant.defined()) {
    return c10::isIntegralType(tape.values[buffer.first_value].geometry.type,
                               /*includeBool=*/true);
  }
  return buffer.kind != Buffer::Kind::kFed;
}

}  // namespace

std::optional<std::vector<Operation>> operations_behind(ValueId value,
                                                        const Tape& tape) {
  std::set<BufferId> needed = {tape.values[value].buffer};
  const auto is_needed = [&](BufferId id) { return needed.contains(id); };
  const auto is_temporary = [&](BufferId id) {
    return tape.buffers[id].kind == Buffer::Kind::kTemporary;
  };

  std::vector<Operation> operations;
  for (const Instruction& instruction :
       std::views::reverse(tape.instructions)) {
    const auto* operation = std::get_if<Operation>(&instruction);
    if (operation == nullptr ||
        (std::ranges::none_of(tape.results_of(*operation), is_needed) &&
         std::ranges::none_of(operation->written, is_needed))) {
      continue;
    }
    if (operation->is_random || !is_from_aten(operation->op) ||
        !std::ranges::all_of(operation->written, is_temporary)) {
      return std::nullopt;
    }
    std::ranges::copy(tape.inputs_of(*operation),
                      std::inserter(needed, needed.end()));
    operations.push_back(*operation);
  }

  if (!std::ranges::all_of(needed, [&](BufferId id) {
        return is_at_hand(tape.buffers[id], tape);
      })) {
    return std::nullopt;
  }
  std::ranges::reverse(operations);
  return operations;
}

}  // namespace levin::detail::compile
