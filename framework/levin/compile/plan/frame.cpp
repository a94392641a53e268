#include <algorithm>

#include <c10/core/CPUAllocator.h>
#include <c10/core/InferenceMode.h>
#include <fmt/format.h>

#include <levin/compile/plan/frame.h>
#include <levin/compile/record/operators.h>
#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/runtime/precision.h>

namespace levin::detail::compile {

Frame::Frame(const Tape& tape)
    : tape_(tape),
      slots_(tape.buffers.size()),
      arena_(c10::GetCPUAllocator()->allocate(tape.arena_bytes)) {}

Frame::Frame(const Tape& tape, const Batch& batch) : Frame(tape) {
  for (BufferId id = 0; const auto& field : batch.fields()) {
    bind(id++, field.second);
  }
}

void Frame::bind(BufferId buffer, at::Tensor tensor) {
  slots_[buffer].storage = tensor.storage();
  slots_[buffer].first = std::move(tensor);
}

void Frame::bind(BufferId buffer, c10::Storage storage) {
  slots_[buffer] = {.storage = std::move(storage), .first = {}};
}

const c10::Storage& Frame::storage(BufferId id) {
  const Buffer& buffer = tape_.buffers[id];
  Slot& slot = slots_[id];
  if (!slot.storage && buffer.constant.defined()) {
    slot.storage = buffer.constant.storage();
  } else if (!slot.storage && buffer.storage) {
    slot.storage = buffer.storage->lock();
  }
  TORCH_INTERNAL_ASSERT(slot.storage, "buffer ", id, " has no memory");
  return slot.storage;
}

at::Tensor Frame::alias(ValueId id) {
  const Value& value = tape_.values[id];
  return value.geometry.over(storage(value.buffer));
}

at::Tensor Frame::tensor(ValueId id) {
  const BufferId buffer = tape_.values[id].buffer;
  if (id == tape_.buffers[buffer].first_value) {
    if (slots_[buffer].first.defined()) {
      return slots_[buffer].first;
    }
    if (tape_.buffers[buffer].constant.defined()) {
      return tape_.buffers[buffer].constant;
    }
  }
  return alias(id);
}

at::Tensor Frame::handed_out(ValueId id) {
  at::Tensor own = tensor(id);
  return own.use_count() == 1 ? std::move(own) : own.variable_data();
}

void Frame::set_flushing(bool flushes) {
  if (!flushes) {
    flushing_.reset();
  } else if (!flushing_) {
    flushing_.emplace();
  }
}

void* Frame::address_of(const Kernel::Operand& operand) {
  const Buffer& buffer = tape_.buffers[operand.buffer];
  if (buffer.arena_offset) {
    return static_cast<char*>(arena_.get()) + *buffer.arena_offset +
           operand.offset;
  }
  if (buffer.kind == Buffer::Kind::kTemporary &&
      !slots_[operand.buffer].storage) {
    bind(operand.buffer,
         c10::Storage(c10::Storage::use_byte_size_t(), buffer.bytes,
                      c10::GetCPUAllocator(), /*resizable=*/true));
  }

  // Only a write may make a copy-on-write storage copy itself.
  const c10::Storage& memory = storage(operand.buffer);
  void* first = operand.is_written ? memory.mutable_data()
                                   : const_cast<void*>(memory.data());
  return static_cast<char*>(first) + operand.offset;
}

void Frame::run(const Kernel& kernel) {
  set_flushing(kernel.flushes_denormals);
  addresses_.clear();
  for (const Kernel::Operand& operand : kernel.operands) {
    addresses_.push_back(address_of(operand));
  }
  kernel.run(std::span<void* const>(addresses_));
}

void Frame::run(const Operation& operation) {
  const Modes& modes = operation.modes;
  std::optional<c10::InferenceMode> inference;
  if (modes.is_inference) {
    inference.emplace();
  }

  // What autograd and autocast did to the call is on the tape already.
  const c10::impl::ExcludeDispatchKeyGuard below_autograd(
      c10::autograd_dispatch_keyset_with_ADInplaceOrView |
      c10::autocast_dispatch_keyset);
  const PrecisionGuard inner_calls(
      {.device = modes.autocast_device,
       .precision = {.autocast_type = modes.autocast_type}});
  const c10::AutoGradMode gradients(modes.has_gradients);
  set_flushing(modes.flushes_denormals);

  push_arguments(operation);
  operation.op.callBoxed(stack_);
  bind_results(operation);
  stack_.clear();
}

void Frame::push_arguments(const Operation& operation) {
  stack_ = operation.arguments;
  for (const auto& [argument, element, value] : operation.inputs) {
    at::Tensor input = operation.resizes ? alias(value) : tensor(value);
    if (element == kNone) {
      stack_[argument] = std::move(input);
      continue;
    }
    if (stack_[argument].is(operation.arguments[argument])) {
      stack_[argument] = stack_[argument].toList().copy();
    }
    stack_[argument].toList().set(element, std::move(input));
  }
}

void Frame::bind_results(const Operation& operation) {
  auto next = operation.results.begin();
  for (const c10::IValue& result : stack_) {
    for_each_tensor(result, [&](const at::Tensor& tensor, int32_t /*place*/) {
      const bool is_expected = next != operation.results.end();
      const ValueId id = is_expected ? *next++ : kNone;
      if (!is_expected ||
          (id != kNone && !tape_.values[id].geometry.describes(tensor))) {
        throw Error(fmt::format(
            "trainer.compile: {} gave {}, which is not the shape or the layout "
            "that it gave when the step was recorded. Set compile to false",
            name_of(operation), describe(tensor)));
      }
      if (id != kNone) {
        bind(tape_.values[id].buffer, tensor);
      }
    });
  }
}

void Frame::run(const HostCall& call, const std::vector<bool>& will_change) {
  const c10::AutoGradMode mode(call.has_gradients);
  set_flushing(false);
  if (call.source) {
    bind(tape_.values[call.result].buffer, call.source().variable_data());
    return;
  }

  // A value that comes twice is the same tensor both times.
  c10::SmallVector<at::Tensor, 8> given;
  for (auto next = call.inputs.begin(); next != call.inputs.end(); ++next) {
    const auto earlier = std::find(call.inputs.begin(), next, *next);
    if (earlier != next) {
      given.push_back(at::Tensor(given[earlier - call.inputs.begin()]));
    } else if (will_change[tape_.values[*next].buffer] &&
               !call.takes_inputs_over) {
      given.push_back(tensor(*next).clone());
    } else {
      given.push_back(handed_out(*next));
    }
  }
  call.work({given.data(), given.size()});
}

}  // namespace levin::detail::compile
