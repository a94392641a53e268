#pragma once

#include <levin/compile/captured_phase.h>
#include <levin/compile/recorder.h>

namespace levin::detail::compile {

/// A recording that can be replayed.
class Plan {
 public:
  Plan(Recording recording, at::Device device);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  const Tape& tape() const { return tape_; }
  const Guards& guards() const { return guards_; }

  /// Takes the guards of a later recording with the same tape.
  void set_guards(Guards guards) { guards_ = std::move(guards); }

  /// Whether all the state that it uses is still where it was.
  bool is_usable() const;

  /// The fields must be dense, and start at the start of their storages.
  void replay(const Batch& batch);

  /// A line for each phase, which says how it runs.
  std::string summary() const;

 private:
  /// Returns null if the phase is to run through the dispatcher.
  CapturedPhase* captured(size_t position, Frame& frame);
  void run(const Task& task, Frame& frame) const;

  Tape tape_;
  Guards guards_;
  at::Device device_;
  std::vector<BufferId> state_;

  // The first replay makes these.
  std::vector<Phase> phases_;
  std::vector<std::unique_ptr<CapturedPhase>> graphs_;  // by phase
  std::vector<c10::Storage> fixed_;                     // by buffer

  /// The last task of the tape that has an operation.
  const Instruction* last_operation_ = nullptr;
};

}  // namespace levin::detail::compile
