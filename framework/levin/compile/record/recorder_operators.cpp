// How the Recorder catches the dispatcher's calls, and puts them on the tape.
#include <c10/core/InferenceMode.h>
#include <fmt/format.h>
#include <torch/library.h>

#include <levin/compile/record/operators.h>
#include <levin/compile/record/recorder.h>
#include <levin/core/tensors.h>
#include <levin/runtime/device_graph.h>
#include <levin/runtime/precision.h>
#include <levin/runtime/tuning.h>
#include <levin/support/random.h>

namespace levin::detail::compile {
namespace {

/// Autograd takes such an operator apart. On inference tensors it comes here
/// whole, and would hide what it reads.
bool is_made_of_others(const c10::OperatorHandle& op,
                       c10::DispatchKeySet keys) {
  using enum c10::DispatchKey;
  const c10::DispatchKey backend =
      keys.remove(BackendSelect).highestPriorityTypeId();
  return op.hasKernelForDispatchKey(CompositeImplicitAutograd) &&
         !op.hasKernelForDispatchKey(backend) &&
         !op.hasKernelForDispatchKey(CompositeExplicitAutograd);
}

void intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
               torch::jit::Stack* stack) {
  const c10::DispatchKeySet below =
      keys &
      c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kRecordingKey);
  Recorder* const recorder = Recorder::current();
  if (recorder != nullptr && is_made_of_others(op, below)) {
    op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd,
                               *stack);
    return;
  }
  if (recorder != nullptr) {
    recorder->call_operator(op, below, *stack);
    return;
  }
  // Autograd restores the keys of the backward() call around each node, so the
  // key may outlast a recording that was refused on the way.
  op.redispatchBoxed(below, stack);
}

c10::IValue without_tensors(const c10::IValue& value) {
  if (value.isTensor()) {
    return at::Tensor();
  }
  if (!value.isList()) {
    return value;
  }
  const c10::impl::GenericList list = value.toList().copy();
  for_each_tensor(value, [&](const at::Tensor& /*tensor*/, int32_t element) {
    list.set(element, at::Tensor());
  });
  return list;
}

Modes current_modes(at::DeviceType device) {
  const at::DeviceType autocasts = autocast_type_on(device) ? device : at::kCPU;
  return {.has_gradients = c10::GradMode::is_enabled(),
          .is_inference = c10::InferenceMode::is_enabled(),
          .flushes_denormals = FlushGuard::is_active(),
          .autocast_device = autocasts,
          .autocast_type = autocast_type_on(autocasts)};
}

}  // namespace

bool Recorder::claim_recording_key() {
  static const bool is_claimed = [] {
    if (c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(
            kRecordingKey)) {
      return false;
    }
    // It is never destroyed, since that would unregister the fallback.
    static auto* const library = new torch::Library(
        torch::Library::IMPL, "_", kRecordingKey, __FILE__, __LINE__);
    library->fallback(torch::CppFunction::makeFromBoxedFunction<&intercept>());
    return true;
  }();
  return is_claimed;
}

void Recorder::call_operator(const c10::OperatorHandle& op,
                             c10::DispatchKeySet keys,
                             torch::jit::Stack& stack) {
  const Pause pause(*this);
  const size_t first = stack.size() - op.schema().arguments().size();
  const auto on_stack = [&] { return c10::ArrayRef(stack).slice(first); };

  Operation call{.op = op,
                 .modes = current_modes(options_.device.type()),
                 .is_random = op.hasTag(at::Tag::nondeterministic_seeded)};
  std::vector<Target> targets;
  attempt([&] {
    buffers_.sweep();
    add_arguments(call, on_stack(), targets);
    check_reads_nothing(call, recording_.tape);
    watch_generators(call);
  });

  const bool waits = waits_for_device(
      options_.device, [&] { op.redispatchBoxed(keys, &stack); });

  attempt([&] {
    add_results(call, on_stack());
    note_resizes(call, targets);
    call.can_be_captured = !waits && stays_on_device(call);
    if (call.is_random) {
      random_.accept();
    }
    buffers_.rearm();

    // A view is only another Value, and a question about geometry has the same
    // answer every time. An operation that returns nothing may be a check.
    const bool makes_tensors = std::ranges::any_of(
        call.results, [](ValueId result) { return result != kNone; });
    if (makes_tensors || !call.written.empty() ||
        op.schema().returns().empty()) {
      check_plain_arguments(call);
      recording_.tape.instructions.emplace_back(std::move(call));
    }
  });
}

void Recorder::add_arguments(Operation& call,
                             c10::ArrayRef<c10::IValue> arguments,
                             std::vector<Target>& targets) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool is_target = may_write_to(call.op, i);
    for_each_tensor(arguments[i], [&](const at::Tensor& tensor, int32_t place) {
      if (!tensor.defined()) {
        return;
      }
      const ValueId value = use(tensor);
      call.inputs.push_back({.argument = i, .element = place, .value = value});
      if (is_target) {
        options_.field_memory.check_write(tensor);
        targets.push_back({.tensor = tensor, .geometry = Geometry::of(tensor)});
        call.written.push_back(recording_.tape.values[value].buffer);
        buffers_.note_write(call.written.back());
        if (audit_ && recording_.tape.buffers[call.written.back()].kind !=
                          Buffer::Kind::kTemporary) {
          audit_->keep_elements(tensor);
        }
      }
    });
    call.arguments.push_back(without_tensors(arguments[i]));
  }
}

void Recorder::add_results(Operation& call,
                           c10::ArrayRef<c10::IValue> results) {
  for (const c10::IValue& result : results) {
    for_each_tensor(result, [&](const at::Tensor& tensor, int32_t /*place*/) {
      ValueId& value = call.results.emplace_back(kNone);
      if (!tensor.defined() || tensor.is_meta() || tensor._is_zerotensor()) {
        return;
      }
      if (!is_plain(tensor)) {
        throw Refusal{.cause = fmt::format(
                          "makes a sparse, nested or quantized tensor with {}",
                          name_of(call))};
      }
      if (!buffers_.knows(tensor)) {
        value = buffers_.add(tensor, Buffer::Kind::kTemporary);
      }
    });
  }
}

void Recorder::note_resizes(Operation& call,
                            const std::vector<Target>& targets) {
  for (size_t i = 0; i < targets.size(); ++i) {
    if (!targets[i].geometry.describes(targets[i].tensor)) {
      call.resizes = true;
      recording_.tape.buffers[call.written[i]].bytes =
          targets[i].tensor.storage().nbytes();
    }
  }
}

void Recorder::watch_generators(const Operation& call) {
  if (!call.is_random) {
    return;
  }
  for (const c10::IValue& argument : call.arguments) {
    if (argument.isGenerator() &&
        std::ranges::count(options_.generators, argument.toGenerator()) == 0) {
      watch_generator(options_.generators.emplace_back(argument.toGenerator()));
    }
  }
  random_.check();
}

// A graph follows only the device's default generator, and an operator from
// another library may do anything on the host.
bool Recorder::stays_on_device(const Operation& call) const {
  const Tape& tape = recording_.tape;
  const auto is_on_device = [&](BufferId id) {
    return tape.buffers[id].device == options_.device;
  };
  const auto is_usable = [&](BufferId id) {
    return is_on_device(id) || tape.buffers[id].kind == Buffer::Kind::kConstant;
  };
  return is_from_aten(call.op) &&
         !(call.is_random && OwnGenerators::current()) &&
         std::ranges::none_of(call.arguments, &c10::IValue::isGenerator) &&
         std::ranges::all_of(tape.inputs_of(call), is_usable) &&
         std::ranges::all_of(tape.results_of(call), is_on_device);
}

}  // namespace levin::detail::compile
