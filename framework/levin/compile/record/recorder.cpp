#include <map>
#include <mutex>

#include <c10/core/InferenceMode.h>
#include <fmt/format.h>
#include <torch/library.h>

#include <levin/compile/record/operators.h>
#include <levin/compile/record/recorder.h>
#include <levin/compile/record/tripwire.h>
#include <levin/core/error.h>
#include <levin/core/extent_reads.h>
#include <levin/core/tensors.h>
#include <levin/runtime/device_graph.h>
#include <levin/runtime/precision.h>
#include <levin/runtime/tuning.h>
#include <levin/support/random.h>

namespace levin::detail::compile {
namespace {

thread_local Recorder* current_recorder = nullptr;

void make_current(Recorder* recorder) {
  current_recorder = recorder;
  c10::impl::tls_set_dispatch_key_included(kRecordingKey, recorder != nullptr);
}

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
  if (current_recorder != nullptr && is_made_of_others(op, below)) {
    op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd,
                               *stack);
    return;
  }
  if (current_recorder != nullptr) {
    current_recorder->call_operator(op, below, *stack);
    return;
  }
  // Autograd restores the keys of the backward() call around each node, so the
  // key may outlast a recording that was refused on the way.
  op.redispatchBoxed(below, stack);
}

/// Returns false if something else in the process has the key.
bool claim_recording_key() {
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

at::Tensor copy_for_host(const at::Tensor& tensor) {
  const bool has_memory = !tensor.is_meta() && !tensor._is_zerotensor();
  return has_memory ? copy_of_memory(tensor) : tensor.variable_data();
}

}  // namespace

/// While it lives, nothing is recorded.
class Recorder::Pause {
 public:
  explicit Pause(Recorder& recorder) : recorder_(recorder) {
    make_current(nullptr);
  }
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause() { make_current(recorder_.refusal_ ? nullptr : &recorder_); }

 private:
  Recorder& recorder_;
  UncountedExtentReads uncounted_;
};

Recorder::Recorder(const RecorderOptions& options) : options_(options) {
  const Pause pause(*this);
  if (options.audits) {
    audit_.emplace();
    buffers_.set_sealing(true);
  }
  watch_generator(global_generator());
  watch_generator(global_generator(options.device));
  for (const at::Generator& generator : options.generators) {
    watch_generator(generator);
  }
  if (!claim_recording_key()) {
    refusal_ = {.cause =
                    "runs in a process where another library has taken "
                    "LibTorch's dispatch key Fake"};
  }
}

Recorder::~Recorder() {
  make_current(nullptr);
}

Recorder* Recorder::current() {
  return current_recorder;
}

void Recorder::attempt(c10::function_ref<void()> work) {
  if (refusal_) {
    return;
  }
  try {
    const c10::NoGradGuard no_grad;
    work();
    return;
  } catch (const Refusal& refusal) {
    refusal_ = refusal;
  }
  end_audit();
  if (!options_.strict_name.empty() && !refusal_->may_pass) {
    throw Error(fmt::format("trainer.compile is \"strict\", but {} {}",
                            options_.strict_name, refusal_->cause));
  }
}

void Recorder::end_audit() {
  buffers_.set_sealing(false);
  if (const auto audit = std::exchange(audit_, std::nullopt)) {
    audit->catch_up();
  }
}

bool Recorder::undo_after(const std::exception& error) {
  if (!audit_ || message_of(error).find(kRawAccess) == std::string::npos) {
    return false;
  }
  refusal_ = {.cause = std::string(kRawAccess)};
  const Pause pause(*this);
  buffers_.set_sealing(false);
  std::exchange(audit_, std::nullopt)->undo();
  return true;
}

void Recorder::watch_generator(const at::Generator& generator) {
  random_.watch(generator);
  if (audit_) {
    audit_->keep_state(generator);
  }
}

void Recorder::refuse(std::string cause) {
  const Pause pause(*this);
  attempt([&] { throw Refusal{.cause = std::move(cause)}; });
}

void Recorder::add_fields(const Batch& batch) {
  const Pause pause(*this);
  attempt([&] {
    for (const auto& [name, field] : batch.fields()) {
      if (!is_plain(field) || field.requires_grad()) {
        throw Refusal{.cause = fmt::format("gets a field \"{}\" that {}", name,
                                           is_plain(field)
                                               ? "requires a gradient"
                                               : "is not a dense tensor")};
      }
      buffers_.add(field, Buffer::Kind::kField);
    }
    buffers_.rearm();
  });
}

void Recorder::watch_gradient(const at::Tensor& parameter) {
  const Pause pause(*this);
  gradients_.watch(parameter);
  if (audit_ && parameter.is_leaf()) {
    audit_->keep_gradient(parameter);
  }
}

ValueId Recorder::use(const at::Tensor& tensor) {
  gradients_.fetch_if_gradient(tensor);
  const ValueId value = buffers_.value_of(tensor);
  const BufferId buffer = recording_.tape.values[value].buffer;
  buffers_.disarm(buffer);
  if (recording_.tape.buffers[buffer].kind == Buffer::Kind::kState &&
      tensor.requires_grad()) {
    gradients_.watch(tensor);
  }
  return value;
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

void Recorder::call_host(HostCall call, const std::vector<at::Tensor>& tensors,
                         bool is_awaited) {
  const Pause pause(*this);
  if (call.timing != Timing::kAfter || is_awaited) {
    end_audit();
  }
  const bool cuts = call.timing == Timing::kInPlace;
  call.has_gradients = c10::GradMode::is_enabled();

  // It gets copies, so that keeping one does not look like the step's doing.
  std::vector<at::Tensor> given = tensors;
  attempt([&] {
    std::map<ValueId, at::Tensor> copies;
    for (at::Tensor& tensor : given) {
      at::Tensor& copy = copies[call.inputs.emplace_back(use(tensor))];
      tensor = copy = copy.defined() ? copy : copy_for_host(tensor);
    }
    random_.check();
    if (cuts) {
      gradients_.end_stretch();
      buffers_.disarm_all();
    }
  });

  if (audit_) {
    audit_->put_off(
        [work = call.work, has_gradients = call.has_gradients, given] {
          const c10::AutoGradMode mode(has_gradients);
          work(given);
        });
  } else {
    call.work(refusal_ ? tensors : given);
  }

  attempt([&] {
    recording_.tape.instructions.emplace_back(std::move(call));
    if (cuts) {
      has_been_cut_ = true;
      gradients_.begin_stretch();
    }
    random_.accept();
    buffers_.rearm();
  });
}

at::Tensor Recorder::feed(std::function<at::Tensor()> source) {
  const Pause pause(*this);
  at::Tensor tensor = source();
  gradients_.prepend({.label = "feeding a number",
                      .timing = Timing::kBefore,
                      .source = std::move(source),
                      .result = buffers_.add(tensor, Buffer::Kind::kFed)});
  return tensor;
}

int64_t Recorder::read_values(std::string_view subject, const Batch& batch,
                              const at::Tensor& tensor,
                              const ValueReader& read) {
  const Pause pause(*this);
  ValueId value = kNone;
  attempt([&] { value = use(tensor); });
  const int64_t answer = read(batch, tensor);

  attempt([&] {
    const Tape& tape = recording_.tape;
    auto operations = operations_behind(value, tape);
    const auto is_state = [&](BufferId id) {
      return tape.buffers[id].kind == Buffer::Kind::kState;
    };
    const auto uses_state = [&](const Operation& operation) {
      return std::ranges::any_of(tape.inputs_of(operation), is_state);
    };

    // A hook earlier in the step may have changed any state.
    if (!operations ||
        (has_been_cut_ && (is_state(tape.values[value].buffer) ||
                           std::ranges::any_of(*operations, uses_state)))) {
      throw Refusal{
          .cause = fmt::format(
              "depends on {}, which does not follow from the batch alone",
              subject)};
    }
    recording_.readings.push_back({.subject = subject,
                                   .operations = std::move(*operations),
                                   .tensor = value,
                                   .read = read,
                                   .answer = answer});
    buffers_.rearm();
  });
  return answer;
}

std::variant<Recording, Refusal> Recorder::finish() {
  const Pause pause(*this);
  end_audit();
  attempt([&] {
    random_.check();
    gradients_.end_stretch();
    buffers_.finish(gradients_.finish(guards()), guards());
  });
  if (refusal_) {
    return *refusal_;
  }
  return std::move(recording_);
}

}  // namespace levin::detail::compile
