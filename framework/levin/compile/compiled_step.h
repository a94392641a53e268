#pragma once

#include <list>
#include <map>
#include <unordered_map>

#include <levin/compile/compiler.h>
#include <levin/compile/plan/plan.h>

namespace levin::detail::compile {

/// Decides, for each call of one of a module's steps, whether to replay it, to
/// record it or just to run it.
///
/// A plan is only replayed once two recordings in a row were equal. That shows
/// a number from the host that changes on every step. Ever rarer spot checks
/// then look for one that changes at other times.
class CompiledStep {
 public:
  CompiledStep(std::string_view name, const CompilerOptions& options)
      : name_(name), options_(options) {}

  Step run(const StepCall& call, Batch& batch, StepBody body);
  void invalidate(std::string_view reason) { invalidation_ = reason; }
  std::string summary() const;

 private:
  struct Candidate {
    std::unique_ptr<Plan> plan;

    /// Whether the latest recording was equal to the one before.
    bool is_confirmed = false;

    /// Whether one more recording has looked for reads that only an Audit sees.
    /// That may cost a step its start, so it waits until all else has passed.
    bool is_audited = false;

    /// Whether the program may have changed the step since then.
    bool is_in_doubt = false;
    bool was_used = true;  // since the invalidation before the last

    int64_t replays = 0;
    int64_t next_check = 4;  // in replays

    /// The first step that was replayed since the latest recording.
    std::optional<int64_t> unchecked_since{};
  };

  /// The plans for one form of batch. They differ in what their guards ask.
  struct Form {
    std::list<Candidate> candidates{};

    /// A form is not recorded until it has come this often since the last
    /// invalidation, so one that comes seldom costs nothing.
    int64_t patience = 1;
    int64_t sightings = 0;

    int recordings_since_replay = 0;

    /// Whether it was replayed since the last invalidation, or got its plan.
    bool has_paid = false;
  };

  struct Outcome {
    Batch batch;
    Step step;
  };

  /// Returns nullopt if the step is still to be run, eagerly.
  std::optional<Step> replay_or_record(const StepCall& call, Batch& batch,
                                       const FieldMemory& memory,
                                       StepBody body);

  void apply_invalidation();
  Form& form_for(const StepCall& call, const Batch& batch);

  /// Returns null if no plan holds, and then sets `reason`.
  Candidate* find_plan(Form& form, const Batch& batch,
                       std::string_view& reason);

  Step replay(Candidate& candidate, const StepCall& call, Batch& batch);

  /// Returns nullopt if an audit has stopped the step, and has undone it.
  std::optional<std::variant<Recording, Refusal>> record(
      Batch& batch, const FieldMemory& memory, StepBody body, bool audits);

  /// These two act on the result of a recording.
  void take(Recording recording, Form& form, Candidate* candidate,
            const StepCall& call);
  void take(const Refusal& refusal, Candidate* candidate, const StepCall& call);

  [[noreturn]] void fail_stale(int64_t first_step, const StepCall& call,
                               std::string_view change) const;
  void give_up(const std::string& cause);
  size_t plan_count() const;

  std::string_view name_;
  const CompilerOptions& options_;

  std::unordered_map<std::string, Form> forms_;

  /// Whether the step has asked how many of a batch's rows are real. From then
  /// on, that is a part of a batch's form.
  bool reads_extents_ = false;

  std::vector<at::Generator> generators_;
  std::string_view invalidation_;
  std::string_view last_invalidation_;
  int failures_in_a_row_ = 0;
  std::optional<std::string> cause_of_giving_up_;

  /// Where the last call of a recording or a replay leaves the results.
  Outcome outcome_;

  int64_t replays_ = 0;
  int64_t eager_steps_ = 0;
  std::map<std::string_view, int64_t> recordings_;  // by reason
};

}  // namespace levin::detail::compile
