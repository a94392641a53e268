#include <algorithm>

#include <fmt/format.h>

#include <levin/compile/plan.h>
#include <levin/core/error.h>

namespace levin::detail::compile {

Plan::Plan(Recording recording, at::Device device)
    : tape_(std::move(recording.tape)),
      guards_(std::move(recording.guards)),
      device_(device) {
  for (size_t id = 0; id < tape_.buffers.size(); ++id) {
    if (tape_.buffers[id].kind == Buffer::Kind::kState) {
      state_.push_back(static_cast<BufferId>(id));
    }
  }
  for (const Instruction& instruction : tape_.instructions) {
    if (std::holds_alternative<Operation>(instruction)) {
      last_operation_ = &instruction;
    }
  }
}

bool Plan::is_usable() const {
  const auto is_in_place = [&](BufferId id) {
    const Buffer& buffer = tape_.buffers[id];
    const auto storage = buffer.storage ? buffer.storage->lock() : nullptr;
    return storage && storage->data() == buffer.address;
  };
  return std::ranges::all_of(state_, is_in_place) &&
         guards_.tensors_are_in_place();
}

void Plan::replay(const Batch& batch) {
  if (phases_.empty()) {
    phases_ = schedule(tape_, DeviceGraph::is_available(device_));
    graphs_.resize(phases_.size());
    fixed_.resize(tape_.buffers.size());
  }

  Frame frame(tape_);
  for (BufferId id = 0; const auto& field : batch.fields()) {
    frame.bind(id++, field.second);
  }
  for (size_t i = 0; i < phases_.size(); ++i) {
    if (CapturedPhase* graph = captured(i, frame)) {
      graph->launch(frame);
      continue;
    }
    for (const Task& task : phases_[i].tasks) {
      run(task, frame);
    }
  }
}

CapturedPhase* Plan::captured(size_t position, Frame& frame) {
  Phase& phase = phases_[position];
  if (phase.is_graph && !graphs_[position]) {
    try {
      graphs_[position] =
          std::make_unique<CapturedPhase>(tape_, phase, device_, frame, fixed_);
    } catch (const c10::Error& error) {
      phase.is_graph = false;
      notice(
          "trainer.compile: a part of the step could not be captured as a "
          "graph, so its operations are launched one by one: " +
          message_of(error));
    }
  }
  return graphs_[position].get();
}

void Plan::run(const Task& task, Frame& frame) const {
  if (const auto* operation = std::get_if<Operation>(task.instruction)) {
    frame.run(*operation);
  } else {
    const auto& call = std::get<HostCall>(*task.instruction);
    frame.run(call, task.will_change);
    if (call.timing == Timing::kInPlace && last_operation_ != nullptr &&
        task.instruction < last_operation_ && !is_usable()) {
      throw Error(fmt::format(
          "trainer.compile: {} replaced a tensor that the step uses, while the "
          "step was being replayed. Change the tensor in place, or replace it "
          "between two steps",
          call.label));
    }
  }
  for (const BufferId id : task.released) {
    frame.release(id);
  }
}

std::string Plan::summary() const {
  std::string text;
  for (const Phase& phase : phases_) {
    const auto operations =
        std::ranges::count_if(phase.tasks, [](const Task& task) {
          return std::holds_alternative<Operation>(*task.instruction);
        });
    const auto calls = std::ssize(phase.tasks) - operations;
    text += phase.is_graph
                ? fmt::format("    a graph of {} operations\n", operations)
                : fmt::format(
                      "    {} operations through the dispatcher, and {} calls "
                      "to the host\n",
                      operations, calls);
  }
  return text;
}

}  // namespace levin::detail::compile
