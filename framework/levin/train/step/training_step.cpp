#include <levin/compile/host_calls.h>
#include <levin/distributed/sync_batch_norm.h>
#include <levin/support/modules.h>
#include <levin/train/step/training_step.h>

namespace levin::detail {

Batch TrainingStep::place(Batch batch) const {
  return parts_.forward.placement().place(std::move(batch));
}

Step TrainingStep::run(Batch& batch, WindowPosition position) const {
  const int variant = (position.is_first ? 1 : 0) + (position.is_last ? 2 : 0);
  const SharedBatch shared = parts_.forward.share(batch);
  Step step = parts_.compiler.run(
      {.name = "training_step",
       .variant = variant,
       .step = parts_.progress.global_step},
      batch, [&](Batch& fields) { return run_eagerly(fields, position); });
  shared.catch_up([this] { return buffers_of(parts_.forward.module()); });
  parts_.listener.before_update();  // in case no optimizer has stepped
  return step;
}

Step TrainingStep::run_eagerly(Batch& batch, WindowPosition position) const {
  const SyncBatchNorm synced(parts_.forward.module());
  parts_.optimization.begin_batch(batch.size());

  Step step = forward(batch);
  const double weight = weight_of(step);
  parts_.listener.after_forward(step);

  const Report report = add_terms(batch, step, weight);
  parts_.listener.after_terms(report, weight);
  include_supervised(report, step);

  if (!parts_.metrics.empty()) {
    on_host({"the metrics", Timing::kAfter},
            std::bind_front(&TrainingStep::update_metrics, this), batch, step,
            weight);
  }

  const auto recompute = [&] {
    const Step again = forward(batch);
    const PrecisionGuard precision(parts_.forward.placement());
    return weight_of(again) == 0 ? Report()
                                 : parts_.terms.recompute(batch, again);
  };
  parts_.optimization.end_batch(
      {.report = report, .weight = weight, .recompute = recompute}, position);
  return step;
}

void TrainingStep::update_metrics(const Batch& batch, const Step& step,
                                  double weight) const {
  parts_.listener.when_sure([=, this] {
    parts_.listener.after_metrics(parts_.metrics.update(batch, step, weight),
                                  weight);
  });
}

Step TrainingStep::forward(Batch& batch) const {
  if (batch.size() > 0) {
    parts_.terms.prepare(batch);
  }
  Step step =
      parts_.forward.run({&Trainable::training_step, "training_step"}, batch);
  end_shared_forward(/*may_be_alone=*/parts_.optimization.is_manual());
  return step;
}

double TrainingStep::weight_of(const Step& step) const {
  if (is_skipped(step)) {
    return 0;
  }
  if (!step.loss.defined() && parts_.terms.empty() &&
      !parts_.optimization.is_manual()) {
    throw Error(
        "training_step returned an output but no loss, and the config lists no "
        "\"losses\". To skip a batch, return an empty Step");
  }
  return step.weight.value_or(0);
}

Report TrainingStep::add_terms(const Batch& batch, const Step& step,
                               double weight) const {
  const PrecisionGuard precision(parts_.forward.placement());
  if (weight == 0) {
    parts_.terms.sit_out();
    return {};
  }
  return parts_.terms.compute(batch, step);
}

}  // namespace levin::detail
