#include <ATen/ops/cat.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <levin/core/tensors.h>
#include <levin/objective/real_rows.h>
#include <levin/support/modules.h>
#include <levin/train/loop/prediction_loop.h>

namespace levin::detail {
namespace {

at::Tensor joined(const std::vector<at::Tensor>& outputs) {
  for (const auto& output : outputs) {
    if (output.dim() == 0 ||
        output.sizes().slice(1) != outputs.front().sizes().slice(1)) {
      throw Error(fmt::format(
          "predict: cannot join the outputs {} and {} along their first "
          "dimension. Collect such outputs in on_predict_batch_end",
          describe(outputs.front()), describe(output)));
    }
  }
  return outputs.empty() ? at::Tensor() : at::cat(outputs).contiguous();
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

  std::vector<at::Tensor> outputs;
  BatchFetcher fetcher(loader, length, parts.batches, {.allow_shuffle = false},
                       "predict");
  for (; auto next = fetcher.next(); ++parts.cursor.batch_index) {
    const Batch batch = parts.forward.placement().place(std::move(*next));
    parts.hooks.call(&Hooks::on_predict_batch_start, batch);
    const Step step =
        parts.forward.run({&Trainable::predict_step, "predict_step"}, batch);
    parts.hooks.call(&Hooks::on_predict_batch_end, step, batch);

    for (auto& slice : group.all_gather(real_rows({}, step).output)) {
      if (slice.defined()) {
        outputs.push_back(std::move(slice));
      }
    }
  }

  parts.hooks.call(&Hooks::on_predict_epoch_end);
  parts.hooks.call(&Hooks::on_predict_end);
  return joined(outputs);
}

}  // namespace levin::detail
