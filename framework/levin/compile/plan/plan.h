#pragma once

#include <chrono>
#include <set>

#include <levin/compile/plan/captured_phase.h>
#include <levin/compile/record/recorder.h>

namespace levin::detail::compile {

/// A recording that can be replayed.
class Plan {
 public:
  Plan(Recording recording, at::Device device);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  const Tape& recorded() const { return recorded_; }

  /// What has changed that the recording depends on, if anything.
  std::optional<std::string_view> changed_subject(const Batch& batch) const;

  /// Takes the guards of a later recording with the same tape.
  void set_guards(Guards guards) { guards_ = std::move(guards); }

  /// Whether all the state that it uses is still where it was.
  bool is_usable() const;

  void replay(const Batch& batch, bool is_timed);

  /// Whether it would write to that memory.
  bool overwrites(const FieldMemory& fields) const;

  /// A table of what a replay runs, and how, with the times of timed replays.
  std::string summary() const;

 private:
  void prepare();

  /// Returns null if the phase is to run task by task.
  CapturedPhase* captured(size_t position, Frame& frame);
  void run(const Task& task, Frame& frame) const;

  Tape recorded_;
  Guards guards_;
  std::vector<Reading> readings_;
  at::Device device_;
  std::vector<BufferId> state_;
  std::set<const c10::StorageImpl*> written_state_;

  // The first replay makes these.
  Tape tape_;
  std::vector<Phase> phases_;
  std::vector<std::unique_ptr<CapturedPhase>> graphs_;  // by phase
  std::vector<c10::Storage> fixed_;                     // by buffer

  /// The last instruction of the tape that is no call to the host.
  const Instruction* last_operation_ = nullptr;

  /// For each graph and each other task, in their order.
  std::vector<std::chrono::steady_clock::duration> times_;
  int64_t timed_replays_ = 0;
};

}  // namespace levin::detail::compile
