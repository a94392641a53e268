#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include <levin/compile/plan/passes.h>
#include <levin/core/tensors.h>

namespace levin::detail::compile {
namespace {

// To keep a larger result for a second use would raise the peak of memory.
constexpr size_t kLargestKept = size_t{128} << 10;

/// Whether all it does is to make one tensor. An operation that can fail on
/// some values, as indexing and integer division can, must still get to fail.
bool is_pure(const Instruction& instruction, const Tape& tape) {
  static const std::set<std::string> others = {"aten::_to_copy",
                                               "aten::addmm",
                                               "aten::bmm",
                                               "aten::cat",
                                               "aten::mean",
                                               "aten::mm",
                                               "aten::ones_like",
                                               "aten::select_backward",
                                               "aten::slice_backward",
                                               "aten::sum",
                                               "aten::zeros",
                                               "aten::zeros_like"};

  const auto* operation = std::get_if<Operation>(&instruction);
  return operation != nullptr && operation->written.empty() &&
         !operation->is_random && operation->results.size() == 1 &&
         operation->results[0] != kNone &&
         c10::isFloatingType(
             tape.values[operation->results[0]].geometry.type) &&
         (operation->op.hasTag(at::Tag::pointwise) ||
          others.contains(operation->op.operator_name().name));
}

bool is_same_tensor(const Value& one, const Value& other, const Tape& tape) {
  const Buffer& first = tape.buffers[one.buffer];
  const Buffer& second = tape.buffers[other.buffer];
  return one.geometry == other.geometry &&
         (one.buffer == other.buffer ||
          (first.is_number() && second.is_number() &&
           bytes_of(first.constant) == bytes_of(second.constant)));
}

bool is_same_call(const Operation& one, const Operation& other,
                  const Tape& tape) {
  const auto is_same_input = [&](const auto& first, const auto& second) {
    return first.argument == second.argument &&
           is_same_tensor(tape.values[first.value], tape.values[second.value],
                          tape);
  };
  return one.op == other.op && one.modes == other.modes &&
         std::ranges::equal(one.inputs, other.inputs, is_same_input) &&
         std::ranges::equal(one.arguments, other.arguments, is_same_argument);
}

/// By buffer, whether only operations see it, and none of them changes it.
std::vector<bool> find_shareable(const Tape& tape) {
  std::vector<bool> is_shareable(tape.buffers.size(), true);
  for (const Instruction& instruction : tape.instructions) {
    for (const BufferId id : std::holds_alternative<HostCall>(instruction)
                                 ? tape.inputs_of(instruction)
                                 : tape.written_by(instruction)) {
      is_shareable[id] = false;
    }
  }
  return is_shareable;
}

/// Makes the users of a repeated operation take the first one's result.
void share_results(Tape& tape) {
  const std::vector<bool> is_shareable = find_shareable(tape);
  std::vector<std::vector<Value*>> values_on(tape.buffers.size());
  for (Value& value : tape.values) {
    values_on[value.buffer].push_back(&value);
  }

  // The operations so far, by their first input. Their inputs never change.
  std::map<BufferId, std::vector<const Operation*>> earlier;
  std::vector<Instruction> kept;
  for (const Instruction& instruction : tape.instructions) {
    kept.push_back(instruction);
    const auto* call = std::get_if<HostCall>(&instruction);
    if (call != nullptr && call->timing == Timing::kInPlace) {
      earlier.clear();
    }

    const std::vector<BufferId> inputs = tape.inputs_of(instruction);
    if (!is_pure(instruction, tape) || inputs.empty()) {
      continue;
    }
    const BufferId result = tape.results_of(instruction).front();
    if (!is_shareable[result] || tape.buffers[result].bytes > kLargestKept ||
        !std::ranges::all_of(inputs,
                             [&](BufferId id) { return is_shareable[id]; })) {
      continue;
    }

    const auto& operation = std::get<Operation>(instruction);
    auto& candidates = earlier[inputs.front()];
    const auto same =
        std::ranges::find_if(candidates, [&](const Operation* old) {
          return is_same_call(*old, operation, tape);
        });
    if (same == candidates.end()) {
      candidates.push_back(&operation);
      continue;
    }
    for (Value* value : values_on[result]) {
      value->buffer = tape.results_of(**same).front();
    }
    kept.pop_back();
  }
  tape.instructions = std::move(kept);
}

void drop_unused(Tape& tape) {
  std::vector<bool> is_used(tape.buffers.size());
  std::vector<Instruction> kept;
  for (Instruction& instruction : std::views::reverse(tape.instructions)) {
    if (is_pure(instruction, tape) &&
        !is_used[tape.results_of(instruction).front()]) {
      continue;
    }
    for (const BufferId id : tape.inputs_of(instruction)) {
      is_used[id] = true;
    }
    kept.push_back(std::move(instruction));
  }
  std::ranges::reverse(kept);
  tape.instructions = std::move(kept);
}

}  // namespace

void drop_needless_operations(Tape& tape) {
  share_results(tape);
  drop_unused(tape);
}

}  // namespace levin::detail::compile
