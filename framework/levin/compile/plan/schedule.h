// The order in which a replay runs a tape.
#pragma once

#include <vector>

#include <levin/compile/tape.h>

namespace levin::detail::compile {

struct Task {
  const Instruction* instruction;

  /// The buffers that no later task uses.
  std::vector<BufferId> released{};

  /// For a call to the host: by buffer, whether it may be written to later.
  std::vector<bool> will_change{};
};

/// Tasks that follow each other.
struct Phase {
  std::vector<Task> tasks;

  /// Whether they are to be captured as one graph on the device.
  bool is_graph;
};

/// Without graphs, this is one phase in the order of the recording. With them,
/// what cannot be captured moves before or behind a graph where it can, so that
/// there are few of them.
std::vector<Phase> schedule(const Tape& tape, bool uses_graphs);

}  // namespace levin::detail::compile
