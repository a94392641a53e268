#include <algorithm>

#include <c10/core/InferenceMode.h>
#include <fmt/format.h>

#include <levin/compile/batch_form.h>
#include <levin/compile/compiled_step.h>
#include <levin/compile/record/tripwire.h>
#include <levin/core/error.h>
#include <levin/core/extent_reads.h>

namespace levin::detail::compile {
namespace {

// On a GPU, each plan keeps the memory of one step.
constexpr size_t kMostPlans = 16;
constexpr size_t kMostForms = 4096;

// A step may do something else at first, such as filling a cache.
constexpr int kFailuresAllowed = 2;

// A few terms with their own every_n_steps need this many plans.
constexpr int kRecordingsAllowedWithoutReplay = 16;

constexpr int64_t kGrowthOfSpotChecks = 4;

}  // namespace

Step CompiledStep::run(const StepCall& call, Batch& batch, StepBody body) {
  const FieldMemory memory(batch);
  FieldCopies copies(batch, /*copies_all=*/false);
  std::optional<Step> step;
  if (!cause_of_giving_up_ && !c10::InferenceMode::is_enabled()) {
    step = replay_or_record(call, batch, memory, body);
  }
  if (!step) {
    ++eager_steps_;
    step = body(batch);
  }
  copies.write_back();
  return std::move(*step);
}

std::optional<Step> CompiledStep::replay_or_record(const StepCall& call,
                                                   Batch& batch,
                                                   const FieldMemory& memory,
                                                   StepBody body) {
  if (!invalidation_.empty()) {
    apply_invalidation();
  }

  Form& form = form_for(call, batch);
  std::string_view reason = "a new form of batch";
  Candidate* candidate = find_plan(form, batch, reason);
  const bool is_confirmed = candidate != nullptr && candidate->is_confirmed;
  if (is_confirmed && candidate->is_audited && !candidate->is_in_doubt &&
      candidate->replays < candidate->next_check &&
      !candidate->plan->overwrites(memory)) {
    form.has_paid = true;
    form.recordings_since_replay = 0;
    return replay(*candidate, call, batch);
  }

  // The very first step is recorded, so that "strict" fails early.
  const bool is_worth_it =
      form.sightings++ >= form.patience || recordings_.empty();
  if (!is_worth_it || (candidate == nullptr && plan_count() >= kMostPlans)) {
    return std::nullopt;
  }
  if (candidate == nullptr &&
      ++form.recordings_since_replay > kRecordingsAllowedWithoutReplay) {
    give_up(
        fmt::format("must be recorded again and again because of {}", reason));
    return std::nullopt;
  }

  ++recordings_[reason];
  const int64_t earlier_reads = extent_reads();
  auto result =
      record(batch, memory, body, is_confirmed && !candidate->is_audited);
  if (!result) {
    give_up(std::string(kRawAccess));
    return std::nullopt;
  }

  Outcome outcome = std::exchange(outcome_, {});
  if (auto* recording = std::get_if<Recording>(&*result)) {
    take(std::move(*recording), form, candidate, call);
  } else {
    take(std::get<Refusal>(*result), candidate, call);
  }
  if (extent_reads() != earlier_reads && !std::exchange(reads_extents_, true)) {
    forms_.clear();
  }
  batch = std::move(outcome.batch);
  return std::move(outcome.step);
}

void CompiledStep::apply_invalidation() {
  last_invalidation_ = std::exchange(invalidation_, {});
  for (auto& [key, form] : forms_) {
    if (form.has_paid) {
      form.patience = 0;
    } else if (form.sightings > form.patience || form.patience == 0) {
      form.patience = (2 * form.patience) + 1;
    }
    form.sightings = 0;
    form.recordings_since_replay = 0;
    form.has_paid = false;

    std::erase_if(form.candidates, [](const Candidate& candidate) {
      return !candidate.was_used || !candidate.plan->is_usable();
    });
    for (Candidate& candidate : form.candidates) {
      candidate.is_in_doubt = true;
      candidate.was_used = false;
      candidate.unchecked_since.reset();
    }
  }
}

CompiledStep::Form& CompiledStep::form_for(const StepCall& call,
                                           const Batch& batch) {
  if (forms_.size() >= kMostForms) {
    std::erase_if(forms_, [](const auto& entry) {
      return entry.second.candidates.empty();
    });
  }
  std::string key = form_of(batch, reads_extents_);
  key += static_cast<char>(call.variant);
  key += c10::GradMode::is_enabled() ? 'g' : 'n';
  return forms_[key];
}

CompiledStep::Candidate* CompiledStep::find_plan(Form& form, const Batch& batch,
                                                 std::string_view& reason) {
  for (auto next = form.candidates.begin(); next != form.candidates.end();) {
    if (!next->plan->is_usable()) {
      reason = "a tensor that was replaced or resized";
      next = form.candidates.erase(next);
    } else if (const auto changed = next->plan->changed_subject(batch)) {
      reason = *changed;
      ++next;
    } else {
      reason = next->is_in_doubt  ? last_invalidation_
               : next->is_audited ? "a spot check"
                                  : "confirming a recording";
      next->was_used = true;
      return &*next;
    }
  }
  return nullptr;
}

Step CompiledStep::replay(Candidate& candidate, const StepCall& call,
                          Batch& batch) {
  ++replays_;
  ++candidate.replays;
  candidate.unchecked_since = candidate.unchecked_since.value_or(call.step);

  try {
    candidate.plan->replay(batch, options_.times_kernels);
  } catch (c10::Error& error) {
    error.add_context(
        fmt::format("in a replay of {}, at step {}", name_, call.step));
    throw;
  }
  batch = std::move(outcome_.batch);
  return std::exchange(outcome_.step, {});
}

std::optional<std::variant<Recording, Refusal>> CompiledStep::record(
    Batch& batch, const FieldMemory& memory, StepBody body, bool audits) {
  Batch own = batch;
  FieldCopies copies(own, /*copies_all=*/true);

  const bool is_strict = options_.mode == CompileMode::kStrict;
  Recorder recorder({.device = options_.device,
                     .strict_name = is_strict ? name_ : "",
                     .generators = generators_,
                     .field_memory = memory,
                     .audits = audits});
  recorder.add_fields(own);
  options_.declare();

  const auto keep = [this](const Batch& fields, const Step& step) {
    outcome_ = {.batch = fields, .step = step};
  };
  try {
    const Step step = body(own);
    on_host({"the step's result", Timing::kAfter}, keep, own, step);
  } catch (const std::exception& error) {
    if (recorder.undo_after(error)) {
      return std::nullopt;
    }
    throw;
  }

  // A tensor of the step that is still alive after this has been kept.
  own = {};
  copies.write_back();
  return recorder.finish();
}

void CompiledStep::take(Recording recording, Form& form, Candidate* candidate,
                        const StepCall& call) {
  if (candidate == nullptr) {
    form.candidates.push_front({.plan = std::make_unique<Plan>(
                                    std::move(recording), options_.device)});
    return;
  }

  const auto change = difference(candidate->plan->recorded(), recording.tape);
  if (!change) {
    failures_in_a_row_ = 0;
    candidate->plan->set_guards(std::move(recording.guards));
    form.has_paid = form.has_paid || !candidate->is_audited;
    candidate->is_audited = candidate->is_confirmed;
    candidate->is_confirmed = true;
    candidate->is_in_doubt = false;
    candidate->unchecked_since.reset();
    if (candidate->replays >= candidate->next_check) {
      candidate->next_check *= kGrowthOfSpotChecks;
    }
    return;
  }

  const Candidate old = std::exchange(
      *candidate,
      {.plan = std::make_unique<Plan>(std::move(recording), options_.device)});
  if (old.unchecked_since) {
    fail_stale(*old.unchecked_since, call, *change);
  }
  if (!old.is_in_doubt && ++failures_in_a_row_ > kFailuresAllowed) {
    give_up("changes from one call to the next: " + *change);
  }
}

void CompiledStep::take(const Refusal& refusal, Candidate* candidate,
                        const StepCall& call) {
  if (candidate != nullptr) {
    candidate->is_confirmed = candidate->is_audited = false;
    if (const auto first = std::exchange(candidate->unchecked_since, {})) {
      fail_stale(*first, call, "it now " + refusal.cause);
    }
  }
  if (++failures_in_a_row_ > kFailuresAllowed) {
    give_up(refusal.cause);
  }
}

void CompiledStep::fail_stale(int64_t first_step, const StepCall& call,
                              std::string_view change) const {
  throw Error(fmt::format(
      "trainer.compile: {} has changed since it was recorded: {}. It was "
      "replayed as recorded from step {} until before step {}, so those steps "
      "are in doubt. Call run.recompile() when a number that the step uses "
      "changes, or keep the number in a tensor",
      name_, change, first_step, call.step));
}

void CompiledStep::give_up(const std::string& cause) {
  if (options_.mode == CompileMode::kStrict) {
    throw Error(
        fmt::format("trainer.compile is \"strict\", but {} {}", name_, cause));
  }
  notice(fmt::format("trainer.compile: {} runs eagerly, because it {}", name_,
                     cause));
  cause_of_giving_up_ = cause;
  forms_.clear();
}

size_t CompiledStep::plan_count() const {
  size_t count = 0;
  for (const auto& [key, form] : forms_) {
    count += form.candidates.size();
  }
  return count;
}

std::string CompiledStep::summary() const {
  std::string text =
      fmt::format("{}: {} replayed, {} eager\n", name_, replays_, eager_steps_);
  for (const auto& [reason, count] : recordings_) {
    text += fmt::format("  {} recorded for {}\n", count, reason);
  }
  if (cause_of_giving_up_) {
    text += fmt::format("  It is not compiled, because it {}\n",
                        *cause_of_giving_up_);
  }
  for (const auto& [key, form] : forms_) {
    for (const Candidate& candidate : form.candidates) {
      if (candidate.replays > 0) {
        text += fmt::format("  A plan that was replayed {} times:\n{}",
                            candidate.replays, candidate.plan->summary());
      }
    }
  }
  return text;
}

}  // namespace levin::detail::compile
