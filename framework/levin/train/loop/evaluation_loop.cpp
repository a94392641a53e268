#include <map>

#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <levin/distributed/state_transfer.h>
#include <levin/support/modules.h>
#include <levin/support/random.h>
#include <levin/train/log/loss_log.h>
#include <levin/train/loop/evaluation_loop.h>

namespace levin::detail {

struct EvaluationKind {
  const char* prefix;
  const char* role;
  StepMethod step;
  void (Hooks::*start)(Run&);
  void (Hooks::*epoch_start)(Run&);
  void (Hooks::*batch_start)(Run&, const Batch&);
  void (Hooks::*batch_end)(Run&, const Step&, const Batch&);
  void (Hooks::*epoch_end)(Run&);
  void (Hooks::*end)(Run&);
};

const EvaluationKind kValidation = {
    .prefix = "val",
    .role = "validation",
    .step = {&Trainable::validation_step, "validation_step"},
    .start = &Hooks::on_validation_start,
    .epoch_start = &Hooks::on_validation_epoch_start,
    .batch_start = &Hooks::on_validation_batch_start,
    .batch_end = &Hooks::on_validation_batch_end,
    .epoch_end = &Hooks::on_validation_epoch_end,
    .end = &Hooks::on_validation_end};

const EvaluationKind kTesting = {.prefix = "test",
                                 .role = "test",
                                 .step = {&Trainable::test_step, "test_step"},
                                 .start = &Hooks::on_test_start,
                                 .epoch_start = &Hooks::on_test_epoch_start,
                                 .batch_start = &Hooks::on_test_batch_start,
                                 .batch_end = &Hooks::on_test_batch_end,
                                 .epoch_end = &Hooks::on_test_epoch_end,
                                 .end = &Hooks::on_test_end};

namespace {

constexpr int64_t kAllBatches = -1;

constexpr int64_t kBatchesBetweenSyncs = 16;

}  // namespace

void EvaluationParts::broadcast_buffers() const {
  if (batches.group.size() > 1) {
    broadcast_all(batches.group, buffers_of(forward.module()));
  }
}

EvaluationLoop::EvaluationLoop(const EvaluationParts& parts,
                               const EvaluationKind& kind,
                               const LoaderList& loaders,
                               const BatchCount& limit,
                               const std::vector<MetricConfig>& metrics,
                               const TermPipeline& terms,
                               const Context& context)
    : parts_(parts),
      group_(parts.batches.group),
      kind_(kind),
      limit_(limit),
      metrics_(metrics),
      losses_(terms.for_evaluation()),
      context_(context) {
  for (size_t i = 0; i < loaders.size() && !limit.is_zero(); ++i) {
    loaders_.push_back(state_for(
        loaders[i],
        loaders.size() > 1 ? fmt::format("/dataloader_idx_{}", i) : ""));
  }
}

EvaluationLoop::LoaderState EvaluationLoop::state_for(
    const Loader& loader, const std::string& suffix) const {
  return {.loader = loader,
          .length = measure_pass(loader, limit_, group_, kind_.role),
          .meters = MeterSet(suffix),
          .metrics = MetricSet(metrics_, context_, kind_.prefix, suffix)};
}

std::optional<Results> EvaluationLoop::run() {
  return empty() ? Results() : run_pass(kAllBatches);
}

std::optional<Results> EvaluationLoop::run_on(const Loader& loader) {
  if (limit_.is_zero()) {
    return Results();
  }

  loaders_.push_back(state_for(loader, ""));
  loaders_.front().batches_logged = batches_logged_;
  const auto drop_loader = c10::make_scope_exit([this] {
    batches_logged_ = loaders_.front().batches_logged;
    loaders_.clear();
  });
  return run();
}

void EvaluationLoop::check_sanity(int64_t batches) {
  if (empty() || batches == 0) {
    return;
  }
  const RandomStateGuard keep_cpu_state;
  const RandomStateGuard keep_device_state(parts_.forward.placement().device);
  StateDict results;
  parts_.metrics.save(results);

  parts_.cursor.is_sanity_check = true;
  parts_.hooks.call(&Hooks::on_sanity_check_start);
  run_pass(batches);
  parts_.hooks.call(&Hooks::on_sanity_check_end);
  parts_.cursor.is_sanity_check = false;
  parts_.metrics.load(results);
}

std::optional<Results> EvaluationLoop::run_pass(int64_t most_batches) {
  // This is not inference mode, because a step may turn gradients back on, as
  // a physics-informed network does.
  const c10::NoGradGuard no_grad;
  const EvalModeGuard eval_mode(parts_.forward.module());
  const auto return_to_outer_loop = c10::make_scope_exit(
      [this, outer = parts_.cursor] { parts_.cursor = outer; });

  Results row;
  Results all;
  const auto take = [&](const MeterSet::Epoch& values) {
    row.update(values.row);
    all.update(values.all);
    parts_.metrics.publish(values.all);
  };

  const std::function<void()> go_back =
      parts_.control != nullptr ? snapshot() : nullptr;

  MeterSet hook_meters;
  const RunLog::Scope in_hooks(parts_.log, {.meters = &hook_meters});
  parts_.cursor.is_weights_in_use = true;
  parts_.hooks.call(kind_.start);
  parts_.broadcast_buffers();
  parts_.hooks.call(kind_.epoch_start);
  parts_.compiler.invalidate("a validation");

  std::vector<MeterSet> steps(loaders_.size());
  for (size_t i = 0; i < loaders_.size(); ++i) {
    parts_.cursor.dataloader_index = static_cast<int64_t>(i);
    if (!run_loader(loaders_[i], most_batches, steps[i])) {
      parts_.hooks.call(kind_.end);
      go_back();
      return std::nullopt;
    }

    take(loaders_[i].meters.take_epoch(group_));
    const auto [measured, tables] = loaders_[i].metrics.take_epoch();
    take({.row = measured, .all = measured});
    for (const auto& table : tables) {
      parts_.log.write_table(table.key(), table.value());
    }
  }
  for (MeterSet& of_loader : steps) {
    write_step_rows(of_loader);
  }

  parts_.hooks.call(kind_.epoch_end);
  take(hook_meters.take_epoch(group_));

  const RunLog::Scope after_epoch(parts_.log, {});
  if (!parts_.cursor.is_sanity_check) {
    parts_.log.write_row(row);
  }
  parts_.hooks.call(kind_.end);
  return all;
}

std::function<void()> EvaluationLoop::snapshot() {
  const GlobalGenerators generators{.device =
                                        parts_.forward.placement().device};
  StateDict random;
  generators.save(random);
  StateDict results;
  parts_.metrics.save(results);

  // A metric may hand over the very tensors that it adds to.
  StateDict own;
  save(own);
  for (const std::string& name : own.names()) {
    own.set(name, own.tensor(name).clone());
  }

  return [=, this] {
    generators.load(random);
    parts_.metrics.load(results);
    load(own);
  };
}

// Several ranks look only now and then. That also shows if one has died, which
// would otherwise wait for the end of a long pass.
bool EvaluationLoop::has_signal() const {
  if (group_.size() > 1 &&
      (parts_.cursor.batch_index + 1) % kBatchesBetweenSyncs != 0) {
    return false;
  }
  if (parts_.control == nullptr) {
    group_.barrier();
    return false;
  }
  parts_.control->sync_stop_flags();
  return parts_.control->signal() != 0;
}

bool EvaluationLoop::run_loader(LoaderState& state, int64_t most_batches,
                                MeterSet& steps) {
  PassLength length = state.length;
  if (most_batches != kAllBatches) {
    length.limit = std::min(most_batches, length.limit.value_or(most_batches));
  }
  Cursor& cursor = parts_.cursor;
  cursor.batch_index = 0;
  cursor.batch_count = length.limit;
  const RunLog::Scope in_batches(
      parts_.log,
      {.meters = &state.meters, .place = RunLog::Place::kEvaluationBatch});

  // Every validation makes the same pass, so that its values can be compared.
  BatchFetcher fetcher(state.loader, length, parts_.batches, {}, kind_.role);
  for (; auto batch = fetcher.next(); ++cursor.batch_index) {
    run_batch(state, parts_.forward.placement().place(std::move(*batch)));
    if (has_signal()) {
      return false;
    }
    if (!cursor.is_sanity_check) {
      state.meters.defer_step(steps,
                              fmt::format("{} ", state.batches_logged++));
    }
  }
  return true;
}

void EvaluationLoop::add_losses(const Batch& batch, Step& step,
                                MeterSet& meters) const {
  const double weight = step.weight.value_or(0);
  Report report;
  if (!losses_.empty() && !is_skipped(step) && weight > 0) {
    const PrecisionGuard precision(parts_.forward.placement());
    report = losses_.compute(batch, step);
  }

  constexpr LogStyle kStyle{.is_builtin = true};
  log_with_supervised(meters, fmt::format("{}_loss", kind_.prefix), step.loss,
                      report, kStyle, weight);
  for (const TermReport& term : report.terms()) {
    meters.add_counted(fmt::format("{}_{}", kind_.prefix, term.label()), "",
                       LoggedValue::of(term.tensors().value), kStyle,
                       LoggedValue::of(term.data().count));
  }
  include_supervised(report, step);
}

void EvaluationLoop::run_batch(LoaderState& state, Batch batch) const {
  parts_.hooks.call(kind_.batch_start, batch);
  if (batch.size() > 0) {
    losses_.prepare(batch);
  }
  const SharedBatch shared = parts_.forward.share(batch);
  Step step = parts_.forward.evaluate(kind_.step, batch);
  add_losses(batch, step, state.meters);

  const double weight = step.weight.value_or(0);
  state.meters.add_step_metrics(
      state.metrics.update(batch, step, is_skipped(step) ? 0 : weight), weight);

  parts_.hooks.call(kind_.batch_end, step, batch);
  state.meters.commit(weight);
}

// The rows of single steps wait for the end of the pass, so that all of them
// are reduced over the ranks in one collective.
void EvaluationLoop::write_step_rows(MeterSet& steps) const {
  std::map<int64_t, Results> rows;
  const MeterSet::Epoch values = steps.take_epoch(group_);
  for (const auto& [name, value] : values.row) {
    rows[std::stoll(name)].set(name.substr(name.find(' ') + 1), value);
  }
  for (const auto& [step, row] : rows) {
    parts_.log.write_row(row, step);
  }
}

void EvaluationLoop::save(StateDict& state) const {
  if (batches_logged_ > 0) {
    state.set_integer("batches_logged", batches_logged_);
  }
  for (size_t i = 0; i < loaders_.size(); ++i) {
    StateDict metrics;
    loaders_[i].metrics.save(metrics);
    state.insert(fmt::format("{}/metrics/", i), metrics);
    state.set_integer(fmt::format("{}/batches_logged", i),
                      loaders_[i].batches_logged);
  }
}

void EvaluationLoop::load(const StateDict& state) {
  batches_logged_ =
      state.contains("batches_logged") ? state.integer("batches_logged") : 0;
  for (size_t i = 0; i < loaders_.size(); ++i) {
    if (const auto own = state.under(fmt::format("{}/", i)); !own.empty()) {
      loaders_[i].metrics.load(own.under("metrics/"));
      loaders_[i].batches_logged = own.integer("batches_logged");
    }
  }
}

}  // namespace levin::detail
