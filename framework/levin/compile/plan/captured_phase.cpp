#include <algorithm>
#include <set>

#include <ATen/ops/empty.h>

#include <levin/compile/plan/captured_phase.h>

namespace levin::detail::compile {
namespace {

at::Tensor as_bytes(const c10::Storage& storage, size_t bytes) {
  return Geometry::of_bytes(bytes).over(storage);
}

/// Another storage on the same memory, which keeps that memory alive.
c10::Storage lend(const c10::Storage& owner) {
  const auto give_back = [](void* held) {
    delete static_cast<c10::Storage*>(held);
  };
  return {c10::Storage::use_byte_size_t(), owner.nbytes(),
          c10::DataPtr(owner.mutable_data(), new c10::Storage(owner), give_back,
                       owner.device()),
          owner.allocator(), /*resizable=*/owner.resizable()};
}

/// Whoever has kept a result gets a copy of it, without noticing. So only what
/// is kept is ever copied.
void recall(const WeakStorage& loan, const at::Tensor& owner) {
  const auto kept = loan.lock();
  if (kept && kept->data() == owner.storage().data()) {
    const c10::Storage copy = owner.clone().storage();
    kept->set_data_ptr_noswap(copy.set_data_ptr({nullptr, owner.device()}));
  }
}

}  // namespace

CapturedPhase::CapturedPhase(const Tape& tape, const Phase& phase,
                             at::Device device, Frame& first_frame,
                             std::vector<c10::Storage>& fixed) {
  // A back end may run the kernels while it captures them.
  find_inputs(tape, phase, device, fixed);
  copy_inputs(first_frame, Direction::kIn);

  Frame frame(tape);
  for (size_t id = 0; id < fixed.size(); ++id) {
    frame.bind(static_cast<BufferId>(id), fixed[id]);
  }
  for (const Input& input : inputs_) {
    frame.bind(input.buffer, input.bytes.storage());
  }

  std::set<BufferId> made;
  graph_ = std::make_unique<DeviceGraph>(device, [&] {
    for (const Task& task : phase.tasks) {
      frame.run(std::get<Operation>(*task.instruction));
      for (const BufferId id : tape.results_of(*task.instruction)) {
        made.insert(id);
      }
      for (const BufferId id : task.released) {
        frame.release(id);
        if (made.erase(id) == 0) {
          released_.push_back(id);
        }
      }
    }
  });

  for (const BufferId id : made) {
    fixed[id] = frame.storage(id);
    results_.push_back(
        {.buffer = id, .bytes = as_bytes(fixed[id], fixed[id].nbytes())});
  }
}

void CapturedPhase::find_inputs(const Tape& tape, const Phase& phase,
                                at::Device device,
                                const std::vector<c10::Storage>& fixed) {
  std::set<BufferId> seen;
  std::set<BufferId> written;
  for (const Task& task : phase.tasks) {
    for (const BufferId id : tape.inputs_of(*task.instruction)) {
      const Buffer& buffer = tape.buffers[id];
      const bool stays = buffer.kind == Buffer::Kind::kState ||
                         buffer.kind == Buffer::Kind::kConstant || fixed[id];
      if (seen.insert(id).second && !stays) {
        const auto size = static_cast<int64_t>(buffer.bytes);
        inputs_.push_back(
            {.buffer = id,
             .bytes = at::empty({size}, at::device(device).dtype(at::kByte)),
             .is_written = false});
      }
    }
    for (const BufferId id : tape.results_of(*task.instruction)) {
      seen.insert(id);
    }
    const auto& targets = std::get<Operation>(*task.instruction).written;
    written.insert(targets.begin(), targets.end());
  }

  for (Input& input : inputs_) {
    input.is_written = written.contains(input.buffer);
  }
}

void CapturedPhase::copy_inputs(Frame& frame, Direction direction) const {
  const c10::impl::ExcludeDispatchKeyGuard below_autograd(
      c10::autograd_dispatch_keyset_with_ADInplaceOrView);
  for (const Input& input : inputs_) {
    if (direction == Direction::kOut && !input.is_written) {
      continue;
    }
    // The storage of a gradient may be shorter than it was, if it is a view.
    const c10::Storage& storage = frame.storage(input.buffer);
    const size_t size = std::min(storage.nbytes(), input.bytes.nbytes());
    const at::Tensor outer = as_bytes(storage, size);
    const at::Tensor inner = as_bytes(input.bytes.storage(), size);
    direction == Direction::kIn ? inner.copy_(outer) : outer.copy_(inner);
  }
}

void CapturedPhase::launch(Frame& frame) {
  for (const Result& result : results_) {
    if (result.loan) {
      recall(*result.loan, result.bytes);
    }
  }

  copy_inputs(frame, Direction::kIn);
  graph_->launch();
  copy_inputs(frame, Direction::kOut);

  for (Result& result : results_) {
    c10::Storage loan = lend(result.bytes.storage());
    result.loan = loan.getWeakStorageImpl();
    frame.bind(result.buffer, std::move(loan));
  }
  for (const BufferId id : released_) {
    frame.release(id);
  }
}

}  // namespace levin::detail::compile
