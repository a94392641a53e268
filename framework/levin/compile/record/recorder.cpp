#include <map>

#include <fmt/format.h>

#include <levin/compile/record/operators.h>
#include <levin/compile/record/recorder.h>
#include <levin/compile/record/tripwire.h>
#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/support/random.h>

namespace levin::detail::compile {
namespace {

thread_local Recorder* current_recorder = nullptr;

void make_current(Recorder* recorder) {
  current_recorder = recorder;
  c10::impl::tls_set_dispatch_key_included(kRecordingKey, recorder != nullptr);
}

at::Tensor copy_for_host(const at::Tensor& tensor) {
  const bool has_memory = !tensor.is_meta() && !tensor._is_zerotensor();
  return has_memory ? copy_of_memory(tensor) : tensor.variable_data();
}

}  // namespace

Recorder::Pause::Pause(Recorder& recorder) : recorder_(recorder) {
  make_current(nullptr);
}

Recorder::Pause::~Pause() {
  make_current(recorder_.refusal_ ? nullptr : &recorder_);
}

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
