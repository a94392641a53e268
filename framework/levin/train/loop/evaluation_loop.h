#pragma once

#include <functional>
#include <vector>

#include <levin/objective/term_pipeline.h>
#include <levin/train/log/callback_metrics.h>
#include <levin/train/log/run_log.h>
#include <levin/train/loop/batch_fetcher.h>
#include <levin/train/loop/fit_control.h>
#include <levin/train/step/forward_pass.h>
#include <levin/train/step/metric_set.h>

namespace levin::detail {

using LoaderList = std::vector<std::reference_wrapper<const Loader>>;

/// What the validation, test and prediction loops use.
struct EvaluationParts {
  const ForwardPass& forward;
  const HookCaller& hooks;
  RunLog& log;
  CallbackMetrics& metrics;
  Cursor& cursor;
  Compiler& compiler;

  /// It is null outside a fit.
  FitControl* control;
  FetchOptions batches;

  /// Gives all ranks the buffers of rank 0. Each rank's batch-norm statistics
  /// come from its own slices, but all must evaluate the model that is saved.
  void broadcast_buffers() const;
};

/// The names and hooks in which validation and testing differ.
struct EvaluationKind;
extern const EvaluationKind kValidation;
extern const EvaluationKind kTesting;

/// The validation or test loop over some loaders. A fit runs it many times.
class EvaluationLoop {
 public:
  EvaluationLoop(const EvaluationParts& parts, const EvaluationKind& kind,
                 const LoaderList& loaders, const BatchCount& limit,
                 const std::vector<MetricConfig>& metrics,
                 const TermPipeline& terms, const Context& context);

  bool empty() const { return loaders_.empty(); }

  /// Runs over all loaders. It logs, publishes and returns the values. If a
  /// signal stops the fit on the way, it returns nothing and leaves no trace.
  std::optional<Results> run();

  /// For a loop that was made without loaders: runs over this one.
  std::optional<Results> run_on(const Loader& loader);

  /// Runs a few batches, or all for -1, without changing the results or the
  /// random state.
  void check_sanity(int64_t batches);

  void save(StateDict& state) const;
  void load(const StateDict& state);

 private:
  struct LoaderState {
    const Loader& loader;
    PassLength length;
    MeterSet meters;
    MetricSet metrics;
    int64_t batches_logged = 0;  // the x axis of values logged with on_step
  };

  LoaderState state_for(const Loader& loader, const std::string& suffix) const;
  std::optional<Results> run_pass(int64_t most_batches);

  /// Returns false if a signal has cut it short.
  bool run_loader(LoaderState& state, int64_t most_batches, MeterSet& steps);
  bool has_signal() const;

  /// Returns what puts back the state that a pass changes and a fit saves.
  std::function<void()> snapshot();
  void run_batch(LoaderState& state, Batch batch) const;
  /// Adds the supervised losses to the step's own, and logs them all.
  void add_losses(const Batch& batch, Step& step, MeterSet& meters) const;
  void write_step_rows(MeterSet& steps) const;

  EvaluationParts parts_;
  const Group& group_;
  const EvaluationKind& kind_;
  const BatchCount& limit_;
  const std::vector<MetricConfig>& metrics_;
  TermPipeline losses_;
  Context context_;
  std::vector<LoaderState> loaders_;
  int64_t batches_logged_ = 0;  // by all calls of run_on()
};

}  // namespace levin::detail
