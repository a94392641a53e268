#pragma once

#include <functional>
#include <string>
#include <vector>

#include <levin/train/loop/batch_fetcher.h>
#include <levin/train/run_state.h>
#include <levin/train/step/metric_set.h>

namespace levin::detail {

using LoaderList = std::vector<std::reference_wrapper<const Loader>>;

/// The names and hooks in which validation and testing differ.
struct EvaluationKind;
extern const EvaluationKind kValidation;
extern const EvaluationKind kTesting;

/// The validation or test loop over some loaders. A fit runs one many times.
class Evaluation {
 public:
  Evaluation(RunState& run, const EvaluationKind& kind,
             const LoaderList& loaders, const BatchCount& limit);

  bool empty() const { return parts_.empty(); }

  /// Runs it, logs and publishes the values, and returns them.
  Results run();

  /// Runs a few batches, and leaves no trace.
  void check_sanity(int64_t batches);

  void save(StateDict& state) const;
  void load(const StateDict& state);

 private:
  struct Part {
    const Loader& loader;
    PassLength length;
    MeterSet book;
    MetricSet metrics;
    int64_t batches_logged = 0;  // the x axis of values logged with on_step
  };

  Results run_pass(int64_t most_batches);
  void run_loader(Part& part, int64_t most_batches);
  void run_batch(Part& part, const Batch& batch);
  void write_step_rows(MeterSet& steps);

  RunState& run_;
  const EvaluationKind& kind_;
  std::vector<Part> parts_;
};

/// The predict loop. Gives every rank all real rows of Step::output, in order.
at::Tensor predict(RunState& run, const Loader& loader);

}  // namespace levin::detail
