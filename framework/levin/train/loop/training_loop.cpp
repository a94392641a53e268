#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <levin/train/loop/training_loop.h>

namespace levin::detail {
namespace {

using Event = LrSchedule::Event;

RunLog::Scope training_batch_scope(RunLog& log) {
  return {log,
          {.meters = &log.training_meters(),
           .place = RunLog::Place::kTrainingBatch}};
}

}  // namespace

void TrainingLoop::open_epoch() {
  parts_.log.open_training();
  if (std::exchange(progress_.is_epoch_open, true)) {
    return;
  }
  parts_.compiler.invalidate("a new epoch");
  try {
    run_or_undo([&] { parts_.hooks.call(&Hooks::on_train_epoch_start); });
  } catch (...) {
    progress_.is_epoch_open = false;
    throw;
  }
}

void TrainingLoop::run_or_undo(c10::function_ref<void()> work) const {
  StepUndo* undo = parts_.undo;
  if (undo != nullptr) {
    undo->mark();
  }
  try {
    work();
  } catch (...) {
    if (undo != nullptr && undo->is_possible()) {
      undo->undo();
    }
    throw;
  }
}

void TrainingLoop::train_batch(Batch batch, bool is_last) {
  open_epoch();
  parts_.context.set_step(progress_.global_step, progress_.epoch);
  parts_.cursor.batch_index = progress_.batches_in_epoch;
  const WindowPosition position{
      .is_first = progress_.batches_in_window == 0,
      .is_last = is_last || progress_.batches_in_window + 1 >=
                                parts_.config.accumulate_grad_batches};

  run_batch(std::move(batch), position, is_last);
  if (position.is_last) {
    reach_step_boundary();
  }
}

void TrainingLoop::run_batch(Batch batch, WindowPosition position,
                             bool ends_data) {
  const c10::AutoGradMode with_gradients(true);
  const int64_t first_step = progress_.global_step;
  bool has_run = false;
  try {
    const auto scope = training_batch_scope(parts_.log);
    batch = parts_.step.place(std::move(batch));

    Step step;
    run_or_undo([&] {
      parts_.reporter.before_batch(batch);
      parts_.cursor.is_weights_in_use = true;
      const auto end = c10::make_scope_exit(
          [&] { parts_.cursor.is_weights_in_use = false; });
      step = parts_.step.run(batch, position);
    });
    has_run = true;

    if (position.is_last) {
      parts_.schedule.on(Event::kWeightsUpdated);
    }
    if (ends_data) {
      mark_data_done();
    }
    parts_.reporter.after_batch(step, batch);
  } catch (...) {
    // What cannot be taken back counts as a whole batch.
    if (has_run || progress_.global_step != first_step) {
      count_batch();
      if (position.is_last) {
        count_window();
      }
    }
    throw;
  }

  count_batch();
  if (position.is_last) {
    end_window();
  }
}

void TrainingLoop::count_batch() {
  ++progress_.batches_in_window;
  ++progress_.batches_in_epoch;
  ++progress_.batches_in_all;
  progress_.is_validation_due = parts_.plan.validates_after_batch(progress_);
}

void TrainingLoop::count_window() {
  ++progress_.windows;
  progress_.batches_in_window = 0;
}

void TrainingLoop::end_data() {
  open_epoch();
  const bool is_window_open = progress_.batches_in_window > 0;
  if (is_window_open) {
    {
      const auto scope = training_batch_scope(parts_.log);
      run_or_undo([&] { parts_.step.flush_window(); });
      parts_.schedule.on(Event::kWeightsUpdated);
      parts_.log.training_meters().commit(1);
    }
    end_window();
  }

  mark_data_done();
  progress_.is_validation_due = parts_.plan.validates_after_stream(progress_);
  if (is_window_open) {
    reach_step_boundary();
  }
}

void TrainingLoop::mark_data_done() {
  // A Stepper may have loaded a checkpoint from the very end of an epoch.
  if (!progress_.is_data_done) {
    parts_.schedule.on(Event::kDataEnded);
  }
  progress_.is_data_done = true;
}

void TrainingLoop::end_window() {
  const int64_t period = parts_.config.log_every_n_steps;
  const bool writes_row = period > 0 && (progress_.windows + 1) % period == 0;
  if (writes_row) {
    const auto count = c10::make_scope_exit([&] { count_window(); });

    // The row and the check share one wait for the device.
    parts_.finite.start_reading();
    parts_.log.write_row(
        parts_.log.training_meters().reduce_step(parts_.context.group()),
        progress_.windows);
  } else {
    count_window();
  }

  if (writes_row || parts_.finite.is_full()) {
    parts_.finite.settle(/*is_window_open=*/false);
  }
}

// If a validation is due, the step's values are only complete after it.
void TrainingLoop::reach_step_boundary() {
  if (!progress_.is_validation_due) {
    parts_.schedule.on(Event::kStepValuesLogged);
  }
  parts_.checkpoints.at(Boundary::kStepEnd);
}

Results TrainingLoop::validate(const Loader* loader) {
  // A loss's weight may follow a schedule.
  parts_.context.set_step(progress_.global_step, progress_.epoch);
  parts_.finite.settle(progress_.batches_in_window > 0);
  const auto results = loader != nullptr ? parts_.validation.run_on(*loader)
                                         : parts_.validation.run();
  if (!results) {
    return {};  // it stays due, for the fit that resumes
  }
  ++progress_.validations;
  const bool was_due = std::exchange(progress_.is_validation_due, false);
  if (was_due && progress_.batches_in_window == 0) {
    parts_.schedule.on(Event::kStepValuesLogged);
  }
  parts_.checkpoints.at(Boundary::kValidationEnd);
  return *results;
}

void TrainingLoop::interrupt() {
  parts_.checkpoints.at(Boundary::kInterruption);
}

void TrainingLoop::close_epoch() {
  parts_.finite.settle(progress_.batches_in_window > 0);
  try {
    const Results row = take_epoch_row();
    if (progress_.is_data_done) {
      parts_.schedule.on(Event::kEpochValuesLogged);
    }
    parts_.log.write_row(row);
  } catch (...) {
    // The epoch's meters are empty by now, so a program that goes on is in the
    // next epoch.
    if (parts_.undo != nullptr) {
      count_epoch();
    }
    throw;
  }
  parts_.log.close_training();
  count_epoch();

  parts_.schedule.check_monitor();
  parts_.checkpoints.at(Boundary::kEpochEnd);
}

void TrainingLoop::count_epoch() {
  ++progress_.epoch;
  progress_.batches_in_epoch = 0;
  progress_.is_epoch_open = progress_.is_data_done = false;
}

Results TrainingLoop::take_epoch_row() {
  const Group& group = parts_.context.group();
  MeterSet& meters = parts_.log.training_meters();

  auto values = meters.take_epoch(group);
  const auto [measured, tables] = parts_.train_metrics.take_epoch();
  for (const auto& table : tables) {
    parts_.log.write_table(table.key(), table.value());
  }
  values.row.update(measured);
  parts_.metrics.publish(values.all);
  parts_.metrics.publish(measured);

  // The hooks can read the epoch's values, and can log more.
  parts_.hooks.call(&Hooks::on_train_epoch_end);
  const auto late = meters.take_epoch(group);
  values.row.update(late.row);
  parts_.metrics.publish(late.all);
  return values.row;
}

}  // namespace levin::detail
