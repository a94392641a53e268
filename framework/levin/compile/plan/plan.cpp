#include <algorithm>

#include <fmt/format.h>

#include <levin/compile/plan/passes.h>
#include <levin/compile/plan/plan.h>
#include <levin/core/error.h>
#include <levin/support/table.h>

namespace levin::detail::compile {

namespace {

std::string how_it_runs(const Instruction& instruction) {
  if (const auto* kernel = std::get_if<Kernel>(&instruction)) {
    return kernel->is_loop ? "fused loop" : "own kernel";
  }
  return std::holds_alternative<HostCall>(instruction) ? "host" : "dispatcher";
}

}  // namespace

Plan::Plan(Recording recording, at::Device device)
    : recorded_(std::move(recording.tape)),
      guards_(std::move(recording.guards)),
      readings_(std::move(recording.readings)),
      device_(device) {
  for (size_t id = 0; id < recorded_.buffers.size(); ++id) {
    if (recorded_.buffers[id].kind == Buffer::Kind::kState) {
      state_.push_back(static_cast<BufferId>(id));
    }
  }
  for (const Instruction& instruction : recorded_.instructions) {
    for (const BufferId id : Tape::written_by(instruction)) {
      if (const auto& storage = recorded_.buffers[id].storage) {
        written_state_.insert(storage->_unsafe_get_target());
      }
    }
  }
}

bool Plan::overwrites(const FieldMemory& fields) const {
  return std::ranges::any_of(written_state_,
                             [&](const c10::StorageImpl* storage) {
                               return fields.includes(storage);
                             });
}

bool Plan::is_usable() const {
  const auto is_in_place = [&](BufferId id) {
    const Buffer& buffer = recorded_.buffers[id];
    const auto storage = buffer.storage ? buffer.storage->lock() : nullptr;
    return storage && storage->data() == buffer.address;
  };
  return std::ranges::all_of(state_, is_in_place) &&
         guards_.tensors_are_in_place();
}

std::optional<std::string_view> Plan::changed_subject(
    const Batch& batch) const {
  if (const auto subject = guards_.changed_subject()) {
    return subject;
  }
  for (const auto& [subject, operations, tensor, read, answer] : readings_) {
    Frame frame(recorded_, batch);
    for (const Operation& operation : operations) {
      frame.run(operation);
    }
    if (read(batch, frame.tensor(tensor)) != answer) {
      return subject;
    }
  }
  return std::nullopt;
}

void Plan::prepare() {
  tape_ = recorded_;
  drop_needless_operations(tape_);
  if (Tuning::current() != nullptr) {
    lower_to_kernels(tape_);
    lay_out_arena(tape_);
  }
  for (const Instruction& instruction : tape_.instructions) {
    if (!std::holds_alternative<HostCall>(instruction)) {
      last_operation_ = &instruction;
    }
  }

  phases_ = schedule(tape_, DeviceGraph::is_available(device_));
  graphs_.resize(phases_.size());
  fixed_.resize(tape_.buffers.size());
  times_.resize(tape_.instructions.size());
}

void Plan::replay(const Batch& batch, bool is_timed) {
  if (phases_.empty()) {
    prepare();
  }
  Frame frame(tape_, batch);

  using Clock = std::chrono::steady_clock;
  timed_replays_ += is_timed ? 1 : 0;
  auto time = times_.begin();
  auto since = is_timed ? Clock::now() : Clock::time_point();
  const auto take_time = [&] {
    if (is_timed) {
      const auto now = Clock::now();
      *time++ += now - std::exchange(since, now);
    }
  };

  for (size_t i = 0; i < phases_.size(); ++i) {
    if (CapturedPhase* graph = captured(i, frame)) {
      graph->launch(frame);
      take_time();
      continue;
    }
    for (const Task& task : phases_[i].tasks) {
      run(task, frame);
      take_time();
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
  if (const auto* kernel = std::get_if<Kernel>(task.instruction)) {
    frame.run(*kernel);
  } else if (const auto* operation = std::get_if<Operation>(task.instruction)) {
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
  TableRows rows = {{"    How", "What", "us a replay"}};
  const auto add = [&](const std::string& how, const std::string& what) {
    const std::chrono::duration<double, std::micro> total =
        times_[rows.size() - 1];
    rows.push_back(
        {"    " + how, what,
         fmt::format("{:.2f}",
                     total.count() / static_cast<double>(std::max<int64_t>(
                                         timed_replays_, 1)))});
  };

  for (const Phase& phase : phases_) {
    if (phase.is_graph) {
      add("device",
          fmt::format("a graph of {} operations", phase.tasks.size()));
      continue;
    }
    for (const Task& task : phase.tasks) {
      add(how_it_runs(*task.instruction), name_of(*task.instruction));
    }
  }
  return format_table(rows, 2);
}

}  // namespace levin::detail::compile
