#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/compile/plan/formulas.h>
#include <levin/compile/plan/fusion.h>
#include <levin/compile/plan/passes.h>

namespace levin::detail::compile {
namespace {

/// An assignment, and the operation that it is a part of.
struct Statement {
  Assignment assignment;
  const Operation* origin;
};

using Item = std::variant<Instruction, Statement>;

std::string short_name(const Operation& operation) {
  const std::string& name = operation.op.operator_name().name;
  return name.substr(name.rfind(':') + 1);
}

Kernel kernel_of(Routine routine, const Operation& operation,
                 const Tape& tape) {
  Kernel kernel{.flushes_denormals = operation.modes.flushes_denormals,
                .run = std::move(routine.run)};
  const auto add = [&](ValueId id, bool is_written) {
    const auto& [buffer, geometry] = tape.values[id];
    kernel.operands.push_back({buffer, geometry.offset_in_bytes(), is_written});
  };
  for (const Operation::Input& input : operation.inputs) {
    add(input.value, /*is_written=*/false);
  }
  for (const ValueId result : operation.results) {
    add(result, /*is_written=*/true);
  }
  kernel.label = fmt::format("{} {}", short_name(operation),
                             tape.values[operation.results[0]].geometry.sizes);
  return kernel;
}

void lower(const Operation& operation, const Tape& tape,
           std::vector<Item>& items) {
  const Call call(tape, operation);
  if (!call.is_ordinary()) {
    items.emplace_back(operation);
    return;
  }

  std::vector<Assignment> assignments;
  const c10::OperatorName& name = operation.op.operator_name();
  if (auto routine = find_routine(name, call.arguments()); !routine) {
    assignments = by_formula(name, call);
  } else if (routine->function) {
    Expression value{*routine->function};
    for (size_t i = 0; i < call.arguments().size(); ++i) {
      value.inputs.push_back(call[i]);
    }
    assignments = {{call.target(), value}};
  } else {
    items.emplace_back(kernel_of(std::move(*routine), operation, tape));
    return;
  }

  if (assignments.empty() || !std::ranges::all_of(assignments, suits_a_loop)) {
    items.emplace_back(operation);
    return;
  }
  for (Assignment& assignment : assignments) {
    items.emplace_back(Statement{std::move(assignment), &operation});
  }
}

/// The positions of the first and the last item that use a buffer.
struct Use {
  size_t first = SIZE_MAX;
  size_t last = 0;
};

std::vector<Use> uses_in(const std::vector<Item>& items, const Tape& tape) {
  std::vector<Use> uses(tape.buffers.size());
  for (size_t i = 0; i < items.size(); ++i) {
    const auto note = [&](BufferId id) {
      uses[id] = {.first = std::min(uses[id].first, i), .last = i};
    };
    if (const auto* instruction = std::get_if<Instruction>(&items[i])) {
      std::ranges::for_each(tape.inputs_of(*instruction), note);
      std::ranges::for_each(tape.results_of(*instruction), note);
    } else {
      const Assignment& assignment = std::get<Statement>(items[i]).assignment;
      std::ranges::for_each(tensors_in(assignment.value), note, &Value::buffer);
      note(assignment.target.buffer);
    }
  }
  return uses;
}

/// Makes a loop of the statements from `next` on, and moves `next` past them.
Kernel fuse(const std::vector<Item>& items, size_t& next, const Tape& tape,
            const std::vector<Use>& uses) {
  const size_t first = next;
  const Statement& head = std::get<Statement>(items[first]);
  const bool flushes = head.origin->modes.flushes_denormals;

  Fusion fusion;
  std::vector<std::string> names;
  for (; next < items.size(); ++next) {
    const auto* statement = std::get_if<Statement>(&items[next]);
    if (next > first &&
        (statement == nullptr ||
         statement->origin->modes.flushes_denormals != flushes ||
         !fusion.accepts(statement->assignment))) {
      break;
    }
    fusion.add(statement->assignment);
    names.push_back(short_name(*statement->origin));
  }

  Kernel kernel = fusion.finish([&](BufferId id) {
    return tape.buffers[id].kind == Buffer::Kind::kTemporary &&
           uses[id].first >= first && uses[id].last < next;
  });
  kernel.flushes_denormals = flushes;
  kernel.label = fmt::format("{} {}", fmt::join(names, ", "),
                             head.assignment.target.geometry.sizes);
  kernel.is_loop = true;
  return kernel;
}

}  // namespace

void lower_to_kernels(Tape& tape) {
  const std::vector<Instruction> recorded =
      std::exchange(tape.instructions, {});
  std::vector<Item> items;
  for (const Instruction& instruction : recorded) {
    if (const auto* operation = std::get_if<Operation>(&instruction)) {
      lower(*operation, tape, items);
    } else {
      items.emplace_back(instruction);
    }
  }

  const std::vector<Use> uses = uses_in(items, tape);
  for (size_t next = 0; next < items.size();) {
    if (auto* instruction = std::get_if<Instruction>(&items[next])) {
      tape.instructions.push_back(std::move(*instruction));
      ++next;
    } else {
      tape.instructions.emplace_back(fuse(items, next, tape, uses));
    }
  }
}

}  // namespace levin::detail::compile
