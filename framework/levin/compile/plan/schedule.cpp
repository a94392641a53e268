#include <algorithm>
#include <ranges>
#include <set>

#include <levin/compile/plan/schedule.h>

namespace levin::detail::compile {
namespace {

// Fewer operations than this take less time than copying into a graph does.
constexpr size_t kOperationsWorthAGraph = 4;

bool overlap(const std::vector<BufferId>& some, const std::set<BufferId>& set) {
  return std::ranges::any_of(some,
                             [&](BufferId id) { return set.contains(id); });
}

/// Gathers operations into an open graph, until something must come after it.
class GraphBuilder {
 public:
  explicit GraphBuilder(const Tape& tape) : tape_(tape) {}

  void add(const Instruction& instruction) {
    if (const auto* call = std::get_if<HostCall>(&instruction)) {
      add_host_call(instruction, *call);
    } else {
      add_operation(instruction, std::get<Operation>(instruction));
    }
  }

  std::vector<Phase> finish() {
    close_graph();
    return std::move(phases_);
  }

 private:
  void add_host_call(const Instruction& instruction, const HostCall& call) {
    if (call.timing == Timing::kAfter && !graph_.empty()) {
      postponed_.push_back({.instruction = &instruction});
      insert(tape_.inputs_of(instruction), awaited_);
      return;
    }
    if (call.timing == Timing::kInPlace) {
      close_graph();
    }
    add_alone({.instruction = &instruction});
  }

  void add_operation(const Instruction& instruction,
                     const Operation& operation) {
    const std::vector<BufferId> inputs = tape_.inputs_of(instruction);
    if (overlap(operation.written, awaited_)) {
      close_graph();
    }
    if (operation.can_be_captured) {
      graph_.push_back({.instruction = &instruction});
      insert(inputs, read_);
      insert(operation.written, written_);
      insert(tape_.results_of(instruction), written_);
      return;
    }

    if (overlap(inputs, written_) || overlap(operation.written, read_) ||
        !may_overtake(instruction, operation)) {
      close_graph();
    }
    add_alone({.instruction = &instruction});
  }

  /// Draws from the device's generator must keep their order, and nothing is
  /// known about an operation that gives no tensor.
  bool may_overtake(const Instruction& instruction,
                    const Operation& operation) const {
    std::vector<BufferId> changed = tape_.results_of(instruction);
    changed.insert(changed.end(), operation.written.begin(),
                   operation.written.end());
    const auto is_on_cpu = [&](BufferId id) {
      return tape_.buffers[id].device.is_cpu();
    };
    return !changed.empty() &&
           (!operation.is_random || std::ranges::all_of(changed, is_on_cpu));
  }

  void add_alone(const Task& task) {
    if (phases_.empty() || phases_.back().is_graph) {
      phases_.push_back({.tasks = {}, .is_graph = false});
    }
    phases_.back().tasks.push_back(task);
  }

  void close_graph() {
    if (graph_.size() >= kOperationsWorthAGraph) {
      phases_.push_back({.tasks = std::exchange(graph_, {}), .is_graph = true});
    }
    for (auto* tasks : {&graph_, &postponed_}) {
      for (const Task& task : std::exchange(*tasks, {})) {
        add_alone(task);
      }
    }
    read_.clear();
    written_.clear();
    awaited_.clear();
  }

  static void insert(const std::vector<BufferId>& ids,
                     std::set<BufferId>& into) {
    into.insert(ids.begin(), ids.end());
  }

  const Tape& tape_;
  std::vector<Phase> phases_;

  std::vector<Task> graph_;
  std::set<BufferId> read_;
  std::set<BufferId> written_;

  // The calls to the host that wait for the open graph, and what they read.
  std::vector<Task> postponed_;
  std::set<BufferId> awaited_;
};

/// A graph's memory is fixed, so it can only resize what it has made itself,
/// and nothing else can resize that.
bool resizes_across_graphs(const Tape& tape, const std::vector<Phase>& phases) {
  std::vector<const Phase*> makers(tape.buffers.size());
  for (const Phase& phase : phases) {
    const Phase* graph = phase.is_graph ? &phase : nullptr;
    for (const Task& task : phase.tasks) {
      for (const BufferId id : tape.results_of(*task.instruction)) {
        makers[id] = graph;
      }
      const auto* operation = std::get_if<Operation>(task.instruction);
      if (operation != nullptr && operation->resizes &&
          std::ranges::any_of(operation->written, [&](BufferId id) {
            return makers[id] != graph;
          })) {
        return true;
      }
    }
  }
  return false;
}

/// Goes backwards, to see what is still to come for each buffer.
void add_lifetimes(const Tape& tape, std::vector<Phase>& phases) {
  std::vector<bool> is_used_later(tape.buffers.size());
  std::vector<bool> will_change;
  will_change.reserve(tape.buffers.size());
  for (const Buffer& buffer : tape.buffers) {
    will_change.push_back(buffer.kind == Buffer::Kind::kState ||
                          buffer.kind == Buffer::Kind::kConstant);
  }

  for (Phase& phase : std::views::reverse(phases)) {
    for (Task& task : std::views::reverse(phase.tasks)) {
      const Instruction& instruction = *task.instruction;
      for (const auto& ids :
           {tape.inputs_of(instruction), tape.results_of(instruction)}) {
        for (const BufferId id : ids) {
          if (!is_used_later[id] && !tape.buffers[id].arena_offset) {
            is_used_later[id] = true;
            task.released.push_back(id);
          }
        }
      }

      for (const BufferId id : Tape::written_by(instruction)) {
        will_change[id] = true;
      }
      if (std::holds_alternative<HostCall>(instruction)) {
        task.will_change = will_change;
      }
    }
  }
}

}  // namespace

std::vector<Phase> schedule(const Tape& tape, bool uses_graphs) {
  std::vector<Phase> phases;
  if (uses_graphs) {
    GraphBuilder builder(tape);
    for (const Instruction& instruction : tape.instructions) {
      builder.add(instruction);
    }
    phases = builder.finish();
  }

  if (phases.empty() || resizes_across_graphs(tape, phases)) {
    phases = {{.tasks = {}, .is_graph = false}};
    for (const Instruction& instruction : tape.instructions) {
      phases.front().tasks.push_back({.instruction = &instruction});
    }
  }
  add_lifetimes(tape, phases);
  return phases;
}

}  // namespace levin::detail::compile
