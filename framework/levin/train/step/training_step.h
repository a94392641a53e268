#pragma once

#include <levin/objective/term_pipeline.h>
#include <levin/train/step/forward_pass.h>
#include <levin/train/step/metric_set.h>
#include <levin/train/step/optimization.h>
#include <levin/train/step/step_listener.h>

namespace levin::detail {

/// The tensor work of one training batch: forward, the terms, the metrics,
/// backward and the update. It calls no hook, logs nothing and counts nothing.
/// Its listener does all that, between the phases.
class TrainingStep {
 public:
  struct Parts {
    const ForwardPass& forward;
    const TermPipeline& terms;
    MetricSet& metrics;
    Optimization& optimization;
    StepListener& listener;
    Compiler& compiler;
    const Progress& progress;
  };

  explicit TrainingStep(const Parts& parts) : parts_(parts) {}

  /// Moves a batch to the run's device.
  Batch place(Batch batch) const;

  /// Returns what training_step returned. Terms may add to the batch.
  Step run(Batch& batch, WindowPosition position) const;

  /// Updates the weights from a window that the data ended in.
  void flush_window() const { parts_.optimization.flush_window(); }

 private:
  Step run_eagerly(Batch& batch, WindowPosition position) const;
  Step forward(Batch& batch) const;
  void update_metrics(const Batch& batch, const Step& step,
                      double weight) const;

  /// The batch's weight in the window, which is 0 if it is skipped.
  double weight_of(const Step& step) const;
  Report add_terms(const Batch& batch, const Step& step, double weight) const;

  Parts parts_;
};

}  // namespace levin::detail
