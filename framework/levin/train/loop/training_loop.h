#pragma once

#include <levin/train/checkpoint/checkpoint_trigger.h>
#include <levin/train/log/step_reporter.h>
#include <levin/train/loop/evaluation_loop.h>
#include <levin/train/loop/lr_schedule.h>
#include <levin/train/loop/step_undo.h>
#include <levin/train/step/training_step.h>

namespace levin::detail {

/// Moves a fit forward, one batch at a time: through accumulation windows,
/// validations and epochs. It does not know where the batches come from. The
/// fit loop takes them from a loader, and a Stepper from its program.
class TrainingLoop {
 public:
  struct Parts {
    const TrainerConfig& config;
    const FitPlan& plan;
    Progress& progress;
    Cursor& cursor;
    Context& context;

    const TrainingStep& step;
    LrSchedule schedule;
    EvaluationLoop& validation;

    const HookCaller& hooks;
    StepReporter& reporter;
    RunLog& log;
    CallbackMetrics& metrics;
    MetricSet& train_metrics;
    CheckpointTrigger& checkpoints;
    Compiler& compiler;
    FiniteCheck& finite;

    /// It is null if a failure ends the fit.
    StepUndo* undo;
  };

  explicit TrainingLoop(const Parts& parts)
      : parts_(parts), progress_(parts.progress) {}

  /// Calls on_train_epoch_start, unless the epoch is open already.
  void open_epoch();

  /// Opens the epoch if need be. `is_last` says that the epoch has no more
  /// data, so that the batch also ends its window.
  void train_batch(Batch batch, bool is_last);

  /// Ends the epoch's data, where no batch was known to be the last. It steps
  /// on what is left of the window.
  void end_data();

  /// Without a loader, it takes those that the fit was given.
  Results validate(const Loader* loader = nullptr);

  /// Saves the state to resume from, when the fit stops in mid-epoch.
  void interrupt();

  /// Reduces and logs the epoch's values, and calls on_train_epoch_end.
  void close_epoch();

 private:
  void run_batch(Batch batch, WindowPosition position, bool ends_data);

  /// If `work` throws before an optimizer has stepped, it leaves no trace.
  void run_or_undo(c10::function_ref<void()> work) const;

  void count_batch();
  void count_window();
  void count_epoch();

  /// Writes the window's row if one is due, and starts the next window.
  void end_window();

  /// Lets the scheduler and the monitors act on the step that has ended.
  void reach_step_boundary();

  void mark_data_done();
  Results take_epoch_row();

  Parts parts_;
  Progress& progress_;
};

}  // namespace levin::detail
