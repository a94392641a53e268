#pragma once

#include <optional>

#include <levin/compile/batch_form.h>
#include <levin/compile/record/audit.h>
#include <levin/compile/record/gradient_watch.h>
#include <levin/compile/record/random_watch.h>
#include <levin/compile/record/reading.h>
#include <levin/core/extent_reads.h>

namespace levin::detail::compile {

struct Recording {
  Tape tape;
  Guards guards;
  std::vector<Reading> readings;
};

struct RecorderOptions {
  at::Device device;

  /// The step's name, if a lasting Refusal is to be an Error at once.
  std::string_view strict_name;

  /// The generators that earlier recordings have drawn from. It adds to them.
  std::vector<at::Generator>& generators;

  const FieldMemory& field_memory;

  /// Whether to look for reads through const_data_ptr() too, up to the first
  /// call to the host that cannot wait. Such a read throws.
  bool audits = false;
};

/// Records what this thread does while it lives. The step runs as it always
/// does, and after a Refusal it just goes on unrecorded.
///
/// It sits on a dispatch key below autograd, so it sees forward, backward and
/// double backward as one flat list of operations. Autograd's own threads must
/// be off, as they are in a run.
class Recorder {
 public:
  explicit Recorder(const RecorderOptions& options);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  /// It is null inside a kernel or a call to the host, and after a Refusal.
  static Recorder* current();

  /// Call it first. The fields must share their memory with nothing, so that
  /// what is computed from each can be told apart.
  void add_fields(const Batch& batch);

  // These serve host_calls.h.
  void call_host(HostCall call, const std::vector<at::Tensor>& tensors,
                 bool is_awaited);
  at::Tensor feed(std::function<at::Tensor()> source);
  int64_t read_values(std::string_view subject, const Batch& batch,
                      const at::Tensor& tensor, const ValueReader& read);
  void watch_gradient(const at::Tensor& parameter);
  void refuse(std::string cause);
  Guards& guards() { return recording_.guards; }
  bool has_been_cut() const { return has_been_cut_; }

  /// If the audit has caused the error, this undoes the step and returns true.
  bool undo_after(const std::exception& error);

  /// Call it once the step's own tensors are gone.
  std::variant<Recording, Refusal> finish();

  void call_operator(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                     torch::jit::Stack& stack);

 private:
  /// While it lives, nothing is recorded.
  class Pause {
   public:
    explicit Pause(Recorder& recorder);
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    Recorder& recorder_;
    UncountedExtentReads uncounted_;
  };

  /// A tensor that an operation writes to, as it was before.
  struct Target {
    at::Tensor tensor;
    Geometry geometry;
  };

  /// Returns false if something else in the process has the key.
  static bool claim_recording_key();

  /// Runs a part of the recorder's own work, unless the step has been refused.
  void attempt(c10::function_ref<void()> work);

  void end_audit();
  void watch_generator(const at::Generator& generator);
  ValueId use(const at::Tensor& tensor);
  void add_arguments(Operation& call, c10::ArrayRef<c10::IValue> arguments,
                     std::vector<Target>& targets);
  void add_results(Operation& call, c10::ArrayRef<c10::IValue> results);
  void note_resizes(Operation& call, const std::vector<Target>& targets);
  void watch_generators(const Operation& call);
  bool stays_on_device(const Operation& call) const;

  RecorderOptions options_;
  Recording recording_;
  BufferTable buffers_{recording_.tape};
  GradientWatch gradients_{recording_.tape, buffers_};
  RandomWatch random_;
  std::optional<Audit> audit_;
  std::optional<Refusal> refusal_;
  bool has_been_cut_ = false;
};

}  // namespace levin::detail::compile
