#include <c10/core/GradMode.h>

#include <levin/distributed/gradient_sync.h>
#include <levin/distributed/state_transfer.h>
#include <levin/objective/report_data.h>
#include <levin/optim/optimizer_parts.h>
#include <levin/train/loop/training_loop.h>

namespace levin::detail {
namespace {

using Interval = Descent::Interval;
using Kind = Descent::Kind;
using Place = LogTarget::Place;

constexpr LogStyle kBuiltIn{
    .on_step = true, .on_epoch = true, .is_builtin = true};

}  // namespace

Engine::Engine(RunState& run)
    : objective(run.config(), run.context,
                {.track_grad_norms = run.settings.tracks_grad_norms}),
      metrics(run.config()["metrics"], run.context, "train"),
      descent(run),
      run_(run) {
  if (descent.is_manual() && !objective.empty()) {
    const bool has_losses = !run.config()["losses"].items().empty();
    run.config()[has_losses ? "losses" : "regularizers"].fail(
        "cannot be applied under manual optimization. Use a levin::Objective "
        "in training_step");
  }
  objective.set_listener(this);
  broadcast_all(run.group(), run.weights());
}

void Engine::open_epoch() {
  run_.log_target = {.book = &run_.train_book};
  if (!std::exchange(run_.progress.is_epoch_open, true)) {
    run_.call(&Hooks::on_train_epoch_start);
  }
}

void Engine::train_batch(Batch batch, bool is_last) {
  Progress& progress = run_.progress;
  MeterSet& book = run_.train_book;
  const c10::AutoGradMode with_gradients(true);

  run_.context.set_step(progress.global_step, progress.epoch);
  run_.cursor.batch_index = progress.batches_in_epoch;
  run_.log_target = {.book = &book, .place = Place::kTrainingBatch};
  if (progress.batches_in_window == 0) {
    book.begin_step();
  }

  batch = run_.environment.placement.place(std::move(batch));
  run_.call(&Hooks::on_train_batch_start, batch);
  descent.begin_batch(batch.size());
  const Step step = forward(batch);
  const double weight = weight_of(step);

  // What a skipped batch logs still counts, by the batch's size.
  const double log_weight = step.weight.value_or(0);
  book.commit(log_weight);

  const bool ends_window = is_last || progress.batches_in_window + 1 >=
                                          run_.settings.accumulate_grad_batches;
  run_.latest_report = compute_total(batch, step, weight);
  log_report(run_.latest_report, weight);
  metrics.update(batch, step, weight, book);

  if (descent.is_manual()) {
    descent.end_manual_batch();
  } else {
    descent.accumulate(run_.latest_report.total(), weight, ends_window);
    if (ends_window) {
      descent.step([&] {
        const Step again = forward(batch);
        return compute_total(batch, again, weight_of(again)).total();
      });
      descent.step_schedulers(Interval::kStep, Kind::kCurve);
    }
  }
  if (is_last) {
    descent.step_schedulers(Interval::kEpoch, Kind::kCurve);
    progress.is_data_done = true;
  }

  book.commit(log_weight);
  run_.call(&Hooks::on_train_batch_end, step, batch);
  book.commit(log_weight);

  ++progress.batches_in_window;
  ++progress.batches_in_epoch;
  ++progress.batches_in_all;
  run_.log_target.place = Place::kEpochHook;
  if (ends_window) {
    finish_window();
  }
}

Step Engine::forward(Batch& batch) {
  if (batch.size() == 0) {
    return {};  // this rank's slice is empty
  }
  objective.prepare(batch);
  return run_.forward(&Trainable::training_step, "training_step", batch);
}

double Engine::weight_of(const Step& step) const {
  const bool is_skipped = !step.loss.defined() && !step.output.defined();
  if (!is_skipped && !step.loss.defined() && objective.empty() &&
      !descent.is_manual()) {
    throw Error(
        "training_step returned an output but no loss, and the config lists no "
        "\"losses\". To skip a batch, return an empty Step");
  }
  return is_skipped ? 0 : step.weight.value_or(0);
}

Report Engine::compute_total(const Batch& batch, const Step& step,
                             double weight) {
  const PrecisionGuard precision(run_.environment.placement);
  if (weight == 0) {
    objective.sit_out();
    return {};
  }
  return objective.compute(batch, step);
}

void Engine::log_report(const Report& report, double weight) {
  const auto log = [&](std::string_view label, std::string_view part,
                       const LoggedValue& reading) {
    name_.assign("train_")
        .append(label)
        .append(part.empty() ? "" : "/")
        .append(part);
    run_.train_book.add(name_, reading, kBuiltIn, weight);
  };
  const auto log_tensor = [&](std::string_view label, std::string_view part,
                              const at::Tensor& value, double factor = 1) {
    if (value.defined()) {
      log(label, part, LoggedValue::of(value, factor));
    }
  };

  const ReportData& data = report.data();
  log_tensor("loss", "", data.base_loss);
  log_tensor("loss", "grad_norm", data.base_grad_norm);
  if (!objective.empty()) {
    log_tensor("total_loss", "", data.total);
    log_tensor("total_loss", "grad_norm", data.total_grad_norm);
  }

  for (const TermReport& term : data.terms) {
    const TermData& own = term.data();
    log_tensor(own.label, "", own.term.value);
    log(own.label, "weight", {.number = own.weight});
    log_tensor(own.label, "contribution", own.term.value, own.weight);
    log_tensor(own.label, "grad_norm", own.grad_norm);
    log_tensor(own.label, "grad_norm_weighted", own.grad_norm, own.weight);
    for (const auto& metric : own.term.metrics) {
      log_tensor(own.label, metric.name, metric.value);
    }
  }
}

void Engine::finish_window() {
  Progress& progress = run_.progress;
  const int64_t period = run_.settings.log_every_n_steps;
  if (period > 0 && (progress.windows + 1) % period == 0) {
    run_.write_row(run_.train_book.pool_step(run_.group()), progress.windows);
  }
  ++progress.windows;
  progress.batches_in_window = 0;
}

void Engine::end_data() {
  if (run_.progress.batches_in_window > 0) {
    run_.log_target.place = Place::kTrainingBatch;
    descent.step({});
    descent.step_schedulers(Interval::kStep, Kind::kCurve);
    run_.train_book.commit(1);
    run_.log_target.place = Place::kEpochHook;
    finish_window();
  }
  descent.step_schedulers(Interval::kEpoch, Kind::kCurve);
  run_.progress.is_data_done = true;
}

void Engine::close_epoch() {
  Progress& progress = run_.progress;
  auto values = run_.train_book.take_epoch(run_.group());
  const Results measured = metrics.take_epoch();
  values.row.update(measured);
  run_.publish(values.all);
  run_.publish(measured);

  // The hooks can read the epoch's values, and can log more.
  run_.call(&Hooks::on_train_epoch_end);
  const auto late = run_.train_book.take_epoch(run_.group());
  values.row.update(late.row);
  run_.publish(late.all);

  if (progress.is_data_done) {
    descent.step_schedulers(Interval::kEpoch, Kind::kPlateau);
  }
  run_.write_row(values.row, run_.log_step());
  run_.log_target = {};

  ++progress.epoch;
  progress.batches_in_epoch = 0;
  progress.is_epoch_open = progress.is_data_done = false;

  for (const auto& optimizer : run_.optimizer_list) {
    const auto& scheduler = optimizer.parts().scheduler;
    if (scheduler && !scheduler->monitor().empty() && !descent.is_manual()) {
      run_.require_metric(scheduler->monitor(), scheduler->spec()["monitor"]);
    }
  }
}

StateDict Engine::own_term_state() const {
  StateDict state;
  objective.save_regularizers(state);
  return state;
}

void Engine::term_started(std::string_view label, double weight) {
  run_.call(&Hooks::on_term_start, label, weight);
}

void Engine::term_ended(const TermReport& report) {
  run_.call(&Hooks::on_term_end, report);
}

void Engine::term_failed(std::string_view label, const std::exception& error) {
  run_.call(&Hooks::on_term_exception, label, error);
}

}  // namespace levin::detail
