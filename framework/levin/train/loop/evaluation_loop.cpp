#include <map>

#include <ATen/ops/cat.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <levin/core/tensors.h>
#include <levin/distributed/gradient_sync.h>
#include <levin/distributed/state_transfer.h>
#include <levin/support/modules.h>
#include <levin/support/random.h>
#include <levin/train/loop/evaluation_loop.h>

namespace levin::detail {

struct EvaluationKind {
  const char* prefix;
  const char* role;
  const char* step_name;
  Step (Trainable::*step)(const Batch&);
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
    .step_name = "validation_step",
    .step = &Trainable::validation_step,
    .start = &Hooks::on_validation_start,
    .epoch_start = &Hooks::on_validation_epoch_start,
    .batch_start = &Hooks::on_validation_batch_start,
    .batch_end = &Hooks::on_validation_batch_end,
    .epoch_end = &Hooks::on_validation_epoch_end,
    .end = &Hooks::on_validation_end};

const EvaluationKind kTesting = {.prefix = "test",
                                 .role = "test",
                                 .step_name = "test_step",
                                 .step = &Trainable::test_step,
                                 .start = &Hooks::on_test_start,
                                 .epoch_start = &Hooks::on_test_epoch_start,
                                 .batch_start = &Hooks::on_test_batch_start,
                                 .batch_end = &Hooks::on_test_batch_end,
                                 .epoch_end = &Hooks::on_test_epoch_end,
                                 .end = &Hooks::on_test_end};

namespace {

constexpr int64_t kAllBatches = -1;

// Without barriers, a rank's death would only show at the end of a long pass.
constexpr int64_t kBatchesBetweenBarriers = 16;

/// Each rank's batch-norm statistics come from its own slices. All must judge
/// the same model: the one that a checkpoint holds.
void share_buffers(const RunState& run) {
  if (run.group().size() > 1) {
    broadcast_all(run.group(), buffers_of(run.module()));
  }
}

at::Tensor joined(const std::vector<at::Tensor>& outputs) {
  for (const auto& output : outputs) {
    if (output.dim() == 0 ||
        output.sizes().slice(1) != outputs.front().sizes().slice(1)) {
      throw Error(fmt::format(
          "predict: cannot join the outputs {} and {} along their first "
          "dimension. Collect such outputs in on_predict_batch_end",
          describe(outputs.front()), describe(output)));
    }
  }
  return outputs.empty() ? at::Tensor() : at::cat(outputs).contiguous();
}

}  // namespace

Evaluation::Evaluation(RunState& run, const EvaluationKind& kind,
                       const LoaderList& loaders, const BatchCount& limit)
    : run_(run), kind_(kind) {
  for (size_t i = 0; i < loaders.size() && !limit.is_zero(); ++i) {
    const auto suffix =
        loaders.size() > 1 ? fmt::format("/dataloader_idx_{}", i) : "";
    parts_.push_back(
        {.loader = loaders[i],
         .length = measure(loaders[i], limit, run.group(), kind.role),
         .book = MeterSet(suffix),
         .metrics = MetricSet(run.config()["metrics"], run.context, kind.prefix,
                              suffix)});
  }
}

Results Evaluation::run() {
  return empty() ? Results() : run_pass(kAllBatches);
}

void Evaluation::check_sanity(int64_t batches) {
  if (empty() || batches == 0) {
    return;
  }
  const RandomStateGuard keep_cpu_state;
  const RandomStateGuard keep_device_state(run_.environment.placement.device);
  StateDict results;
  run_.save_results(results);

  run_.cursor.is_sanity_check = true;
  run_.call(&Hooks::on_sanity_check_start);
  run_pass(batches);
  run_.call(&Hooks::on_sanity_check_end);
  run_.cursor.is_sanity_check = false;
  run_.load_results(results);
}

Results Evaluation::run_pass(int64_t most_batches) {
  // Not inference mode: a step may turn gradients back on, as PINNs do.
  const c10::NoGradGuard no_grad;
  const EvalModeGuard eval_mode(run_.module());
  const auto return_to_outer_loop = c10::make_scope_exit(
      [this, cursor = run_.cursor, target = run_.log_target] {
        run_.cursor = cursor;
        run_.log_target = target;
      });

  MeterSet hooks_book;
  Results row;
  Results all;
  const auto take = [&](const MeterSet::Epoch& values) {
    row.update(values.row);
    all.update(values.all);
    run_.publish(values.all);
  };

  run_.log_target = {.book = &hooks_book};
  run_.call(kind_.start);
  share_buffers(run_);
  run_.call(kind_.epoch_start);

  for (size_t i = 0; i < parts_.size(); ++i) {
    run_.cursor.dataloader_index = static_cast<int64_t>(i);
    run_loader(parts_[i], most_batches);
    take(parts_[i].book.take_epoch(run_.group()));
    const Results measured = parts_[i].metrics.take_epoch();
    take({.row = measured, .all = measured});
  }

  run_.log_target = {.book = &hooks_book};
  run_.call(kind_.epoch_end);
  take(hooks_book.take_epoch(run_.group()));

  run_.log_target = {};
  if (!run_.sanity_checking()) {
    run_.write_row(row, run_.log_step());
  }
  run_.call(kind_.end);
  return all;
}

void Evaluation::run_loader(Part& part, int64_t most_batches) {
  PassLength length = part.length;
  if (most_batches != kAllBatches) {
    length.limit = std::min(most_batches, length.limit.value_or(most_batches));
  }
  run_.cursor.batch_index = 0;
  run_.cursor.batch_count = length.limit;
  run_.log_target = {.book = &part.book,
                     .place = LogTarget::Place::kEvaluationBatch};

  // Every validation sees the same pass, so that its values can be compared.
  BatchFetcher feed(run_, part.loader, length,
                    {.allow_shuffle = run_.settings.shuffles}, kind_.role);
  MeterSet steps;
  for (; auto batch = feed.next(); ++run_.cursor.batch_index) {
    run_batch(part, run_.environment.placement.place(std::move(*batch)));
    if ((run_.cursor.batch_index + 1) % kBatchesBetweenBarriers == 0 &&
        run_.group().size() > 1) {
      run_.group().barrier();
    }
    if (!run_.sanity_checking()) {
      part.book.defer_step(steps, fmt::format("{} ", part.batches_logged++));
    }
  }
  write_step_rows(steps);
}

void Evaluation::run_batch(Part& part, const Batch& batch) {
  run_.call(kind_.batch_start, batch);
  const Step step = batch.size() > 0
                        ? run_.forward(kind_.step, kind_.step_name, batch)
                        : Step();
  const double weight = step.weight.value_or(0);

  if (step.loss.defined()) {
    part.book.add(fmt::format("{}_loss", kind_.prefix),
                  LoggedValue::of(step.loss), {.is_builtin = true}, weight);
  }
  const bool is_skipped = !step.loss.defined() && !step.output.defined();
  part.metrics.update(batch, step, is_skipped ? 0 : weight, part.book);

  run_.call(kind_.batch_end, step, batch);
  part.book.commit(weight);
}

/// The rows waited for the loader's end, to be pooled in one collective.
void Evaluation::write_step_rows(MeterSet& steps) {
  std::map<int64_t, Results> rows;
  const MeterSet::Epoch values = steps.take_epoch(run_.group());
  for (const auto& [name, value] : values.row) {
    rows[std::stoll(name)].set(name.substr(name.find(' ') + 1), value);
  }
  for (const auto& [step, row] : rows) {
    run_.write_row(row, step);
  }
}

void Evaluation::save(StateDict& state) const {
  for (size_t i = 0; i < parts_.size(); ++i) {
    StateDict metrics;
    parts_[i].metrics.save(metrics);
    state.insert(fmt::format("{}/metrics/", i), metrics);
    state.set_integer(fmt::format("{}/batches_logged", i),
                      parts_[i].batches_logged);
  }
}

void Evaluation::load(const StateDict& state) {
  for (size_t i = 0; i < parts_.size(); ++i) {
    if (const auto own = state.under(fmt::format("{}/", i)); !own.empty()) {
      parts_[i].metrics.load(own.under("metrics/"));
      parts_[i].batches_logged = own.integer("batches_logged");
    }
  }
}

at::Tensor predict(RunState& run, const Loader& loader) {
  const c10::NoGradGuard no_grad;
  const EvalModeGuard eval_mode(run.module());
  const auto length =
      measure(loader, run.settings.predict_limit, run.group(), "predict");
  run.cursor.batch_count = length.limit;

  run.call(&Hooks::on_predict_start);
  share_buffers(run);
  run.call(&Hooks::on_predict_epoch_start);

  std::vector<at::Tensor> outputs;
  BatchFetcher feed(run, loader, length, {.allow_shuffle = false}, "predict");
  for (; auto next = feed.next(); ++run.cursor.batch_index) {
    const Batch batch = run.environment.placement.place(std::move(*next));
    run.call(&Hooks::on_predict_batch_start, batch);
    const Step step = batch.size() > 0 ? run.forward(&Trainable::predict_step,
                                                     "predict_step", batch)
                                       : Step();
    run.call(&Hooks::on_predict_batch_end, step, batch);

    for (auto& slice : run.group().all_gather(real_rows({}, step).output)) {
      if (slice.defined()) {
        outputs.push_back(std::move(slice));
      }
    }
  }

  run.call(&Hooks::on_predict_epoch_end);
  run.call(&Hooks::on_predict_end);
  return joined(outputs);
}

}  // namespace levin::detail
