#pragma once

#include <vector>

#include <levin/compile/tape.h>
#include <levin/runtime/tuning.h>

namespace levin::detail::compile {

/// The memory of a tape's buffers during one replay.
class Frame {
 public:
  explicit Frame(const Tape& tape);

  /// The fields must be dense, and start at the start of their storages.
  Frame(const Tape& tape, const Batch& batch);

  /// `tensor` must have the geometry of the buffer's first value.
  void bind(BufferId buffer, at::Tensor tensor);
  void bind(BufferId buffer, c10::Storage storage);
  void release(BufferId buffer) { slots_[buffer] = {}; }

  const c10::Storage& storage(BufferId buffer);
  at::Tensor tensor(ValueId value);

  /// Calls the operator through the dispatcher.
  void run(const Operation& operation);

  void run(const Kernel& kernel);

  /// Hands the call copies of the buffers for which `will_change` is true.
  void run(const HostCall& call, const std::vector<bool>& will_change);

 private:
  struct Slot {
    c10::Storage storage;
    at::Tensor first;  // if it is at hand
  };

  at::Tensor alias(ValueId value);

  /// A tensor that the host may change the shape or the flags of.
  at::Tensor handed_out(ValueId value);

  void* address_of(const Kernel::Operand& operand);
  void set_flushing(bool flushes);
  void push_arguments(const Operation& operation);
  void bind_results(const Operation& operation);

  const Tape& tape_;
  std::vector<Slot> slots_;
  c10::DataPtr arena_;
  std::vector<void*> addresses_;
  torch::jit::Stack stack_;
  std::optional<FlushGuard> flushing_;
};

}  // namespace levin::detail::compile
