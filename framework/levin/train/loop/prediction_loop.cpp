#include <cmath>

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>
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

  /// How many dimensions after the first may be padded.
  int64_t padded_dimensions;
};

/// What stands where Step::mask is false.
at::Scalar filler_for(const at::Tensor& output) {
  if (output.is_floating_point() || output.is_complex()) {
    return NAN;
  }
  return output.is_signed() ? -1 : 0;
}

/// A mask over rows removes rows. One over the tokens of each sample cannot,
/// since the samples would then run together.
at::Tensor real_output(const Batch& batch, const Step& step) {
  at::Tensor rows = real_rows({}, step).output;  // this also checks the mask
  if (!step.mask.defined() || step.mask.dim() == 1) {
    return rows;
  }
  std::vector<int64_t> shape = step.mask.sizes().vec();
  shape.resize(step.output.dim(), 1);
  const at::Tensor output =
      step.output.to(rows.scalar_type())
          .masked_fill(step.mask.logical_not().reshape(shape),
                       filler_for(rows));

  // A batch of a fixed size ends in samples that are all padding.
  const bool ends_in_padding =
      !step.mask.slice(0, batch.size()).any().item<bool>();
  return ends_in_padding ? output.slice(0, 0, batch.size()) : output;
}

/// Pads a masked output to the lengths of the longest.
at::Tensor padded(const Prediction& prediction,
                  const std::vector<int64_t>& longest) {
  const at::Tensor& output = prediction.output;
  std::vector<int64_t> widths;
  for (int64_t dim = output.dim() - 1; dim > 0; --dim) {
    const bool is_padded = dim <= prediction.padded_dimensions;
    widths.insert(widths.end(),
                  {0, is_padded ? longest.at(dim) - output.size(dim) : 0});
  }
  return at::constant_pad_nd(output, widths, filler_for(output));
}

void pad_to_longest(std::vector<Prediction>& predictions) {
  std::vector<int64_t> longest;
  for (const auto& [output, is_of_one_sample, dimensions] : predictions) {
    longest.resize(std::max<size_t>(longest.size(), dimensions + 1));
    for (int64_t dim = 1; dim <= dimensions; ++dim) {
      longest[dim] = std::max(longest[dim], output.size(dim));
    }
  }
  for (Prediction& prediction : predictions) {
    if (prediction.padded_dimensions > 0) {
      prediction.output = padded(prediction, longest);
    }
  }
}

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
    // The step may use the same tensor again for its next output.
    own.set("output", real_output(batch, step)
                          .to(at::device(at::kCPU), /*non_blocking=*/false,
                              /*copy=*/true));
    own.set_integer("padded", step.mask.defined() ? step.mask.dim() - 1 : 0);
    own.set_integer("samples", batch.size());
  }
  for (const StateDict& theirs : gather_state(group, own)) {
    if (!theirs.empty()) {
      into.push_back({.output = theirs.tensor("output"),
                      .is_of_one_sample = theirs.integer("samples") == 1,
                      .padded_dimensions = theirs.integer("padded")});
    }
  }
}

Step predict_step(const EvaluationParts& parts, const Batch& batch) {
  parts.hooks.call(&Hooks::on_predict_batch_start, batch);
  Step step =
      parts.forward.evaluate({&Trainable::predict_step, "predict_step"}, batch);
  parts.hooks.call(&Hooks::on_predict_batch_end, step, batch);
  return step;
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
    const SharedBatch shared = parts.forward.share(batch);
    gather_predictions(group, batch, predict_step(parts, batch), predictions);
  }

  parts.hooks.call(&Hooks::on_predict_epoch_end);
  parts.hooks.call(&Hooks::on_predict_end);
  pad_to_longest(predictions);
  return joined(predictions);
}

at::Tensor predict_batch(const EvaluationParts& parts, Batch batch) {
  const c10::NoGradGuard no_grad;
  const EvalModeGuard eval_mode(parts.forward.module());
  const auto return_to_training = c10::make_scope_exit(
      [&parts,
       outer = std::exchange(parts.cursor,
                             {.batch_count = 1, .is_weights_in_use = true})] {
        parts.cursor = outer;
      });
  const RunLog::Scope drops_values(parts.log,
                                   {.place = RunLog::Place::kPrediction});

  batch = parts.forward.placement().place(std::move(batch));
  parts.hooks.call(&Hooks::on_predict_start);
  parts.hooks.call(&Hooks::on_predict_epoch_start);
  const Step step = predict_step(parts, batch);
  // The step may use the same tensor again, or it may be an averaged weight.
  at::Tensor output =
      step.output.defined() ? real_output(batch, step).clone() : at::Tensor();
  parts.hooks.call(&Hooks::on_predict_epoch_end);
  parts.hooks.call(&Hooks::on_predict_end);
  return output;
}

}  // namespace levin::detail
