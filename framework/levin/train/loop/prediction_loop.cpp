#include <ATen/ops/cat.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <levin/core/tensors.h>
#include <levin/distributed/state_transfer.h>
#include <levin/objective/real_rows.h>
#include <levin/support/modules.h>
#include <levin/train/loop/prediction_loop.h>

namespace levin::detail {
namespace {

/// What one rank predicted for one batch.
struct Prediction {
  at::Tensor output;
  bool is_of_one_sample;
};

/// A model that calls squeeze() loses the batch dimension on a batch of one
/// sample. This puts it back, if the other outputs show that it was lost.
at::Tensor with_batch_dimension(const Prediction& prediction,
                                const at::Tensor& widest) {
  const at::Tensor& output = prediction.output;
  const bool was_squeezed = prediction.is_of_one_sample &&
                            (output.dim() == 0 || output.dim() < widest.dim());
  return was_squeezed ? output.unsqueeze(0) : output;
}

at::Tensor joined(const std::vector<Prediction>& predictions) {
  if (predictions.empty()) {
    return {};
  }
  const auto widest = std::ranges::max_element(
      predictions, {}, [](const auto& one) { return one.output.dim(); });

  std::vector<at::Tensor> outputs;
  for (const Prediction& prediction : predictions) {
    const auto& output =
        outputs.emplace_back(with_batch_dimension(prediction, widest->output));
    if (output.dim() == 0 ||
        output.sizes().slice(1) != outputs.front().sizes().slice(1)) {
      throw Error(fmt::format(
          "predict: cannot join the outputs {} and {} along their first "
          "dimension. Collect such outputs in on_predict_batch_end",
          describe(outputs.front()), describe(output)));
    }
  }
  return at::cat(outputs).contiguous();
}

/// Appends the predictions of all ranks for one batch, on the CPU.
void gather_predictions(const Group& group, const Batch& batch,
                        const Step& step, std::vector<Prediction>& into) {
  StateDict own;
  if (step.output.defined()) {
    own.set("output", real_rows({}, step).output.cpu());
    own.set_integer("samples", batch.size());
  }
  for (const StateDict& theirs : gather_state(group, own)) {
    if (!theirs.empty()) {
      into.push_back({.output = theirs.tensor("output"),
                      .is_of_one_sample = theirs.integer("samples") == 1});
    }
  }
}

}  // namespace

at::Tensor run_prediction(const EvaluationParts& parts, const Loader& loader,
                          const BatchCount& limit) {
  const Group& group = parts.batches.group;
  const c10::NoGradGuard no_grad;
  const EvalModeGuard eval_mode(parts.forward.module());
  const PassLength length = measure_pass(loader, limit, group, "predict");
  parts.cursor.batch_count = length.limit;

  parts.hooks.call(&Hooks::on_predict_start);
  parts.broadcast_buffers();
  parts.hooks.call(&Hooks::on_predict_epoch_start);

  std::vector<Prediction> predictions;
  BatchFetcher fetcher(loader, length, parts.batches, {.allow_shuffle = false},
                       "predict");
  for (; auto next = fetcher.next(); ++parts.cursor.batch_index) {
    const Batch batch = parts.forward.placement().place(std::move(*next));
    parts.hooks.call(&Hooks::on_predict_batch_start, batch);
    const Step step = parts.forward.evaluate(
        {&Trainable::predict_step, "predict_step"}, batch);
    parts.hooks.call(&Hooks::on_predict_batch_end, step, batch);
    gather_predictions(group, batch, step, predictions);
  }

  parts.hooks.call(&Hooks::on_predict_epoch_end);
  parts.hooks.call(&Hooks::on_predict_end);
  return joined(predictions);
}

}  // namespace levin::detail
