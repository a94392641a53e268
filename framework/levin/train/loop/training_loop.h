#pragma once

#include <string>

#include <levin/objective/term_listener.h>
#include <levin/plugin/objective.h>
#include <levin/train/descent.h>
#include <levin/train/run_state.h>
#include <levin/train/step/metric_set.h>

namespace levin::detail {

/// Trains on one batch at a time. The fit loop and the Stepper both drive it.
class Engine final : private TermListener {
 public:
  explicit Engine(RunState& run);

  /// Calls on_train_epoch_start, unless the epoch is open already.
  void open_epoch();

  /// `is_last` ends the window and the epoch's data with this batch.
  void train_batch(Batch batch, bool is_last);

  /// Ends a stream's data: what is_last would have done, had it been known.
  void end_data();

  /// Reduces and logs the epoch's values, and calls on_train_epoch_end.
  void close_epoch();

  /// The terms' state that may differ between ranks. What a loss trains is the
  /// same on all, but a regularizer may remember its own rank's batches.
  StateDict own_term_state() const;

  Objective objective;
  MetricSet metrics;
  Descent descent;

 private:
  Step forward(Batch& batch);
  double weight_of(const Step& step) const;
  Report compute_total(const Batch& batch, const Step& step, double weight);
  void log_report(const Report& report, double weight);
  void finish_window();

  void term_started(std::string_view label, double weight) override;
  void term_ended(const TermReport& report) override;
  void term_failed(std::string_view label,
                   const std::exception& error) override;

  RunState& run_;
  std::string name_;  // reused, so that logging a term allocates nothing
};

}  // namespace levin::detail
