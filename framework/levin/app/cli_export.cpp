#include <levin/app/cli_export.h>
#include <levin/models/fine_tuning.h>
#include <levin/models/onnx.h>
#include <levin/plugin/behaviours.h>
#include <levin/support/modules.h>
#include <levin/train/weights.h>

namespace levin::detail {
namespace {

/// The weights that predictions are made with. An average of the weights is in
/// the module only while an evaluation runs.
class PredictionWeights final : public Callback {
 public:
  void on_predict_epoch_start(Run& run) override {
    for (const auto& weight : run.weights()) {
      weights.set(weight.key(), weight->detach().cpu().clone());
    }
  }

  StateDict weights;
};

/// With it, a prediction calls the hooks but not the model.
class NoSamples final : public Loader {
 public:
  NextBatch open(const Pass& /*pass*/) const override {
    return [batch = std::optional(Batch())]() mutable {
      return std::exchange(batch, std::nullopt);
    };
  }

  std::optional<int64_t> size() const override { return 1; }
};

std::optional<Batch> first_batch(DataModule& data, Stage stage) {
  data.setup(stage);
  const std::unique_ptr<Loader> loader = stage == Stage::kPredict
                                             ? data.predict_dataloader()
                                             : data.train_dataloader();
  std::optional<Batch> batch = loader ? loader->open({})() : std::nullopt;
  data.teardown(stage);
  return batch;
}

/// A batch of the data, with the floating-point type of the model.
Batch example_for(const torch::nn::Module& module, DataModule& data) {
  std::optional<Batch> batch = first_batch(data, Stage::kPredict);
  batch = batch ? batch : first_batch(data, Stage::kFit);
  if (!batch) {
    throw Error(
        "export: ONNX needs an example, but the data has no batch to predict "
        "or to train on");
  }

  const NamedTensors parameters = parameters_of(module);
  const bool is_double = !parameters.is_empty() &&
                         parameters.front()->scalar_type() == at::kDouble;
  for (const auto& [name, field] : batch->fields()) {
    if (is_double && field.is_floating_point()) {
      batch->set(name, field.to(at::kDouble));
    }
  }
  return *batch;
}

}  // namespace

void export_model(Trainer& trainer, Trainable& model, DataModule& data,
                  const std::filesystem::path& file, const Program& program) {
  const auto in_use = std::make_shared<PredictionWeights>();
  trainer.add_callback(in_use);
  trainer.predict(model, NoSamples());
  if (trainer.group().rank() != 0) {
    return;
  }

  torch::nn::Module& module = model.as_module();
  assign_weights(weights_of(module), in_use->weights);
  merge_lora(module);

  if (file.extension() != ".onnx") {
    save_weights(module, file);
  } else if (program.write_onnx) {
    program.write_onnx(model, example_for(module, data), file);
  } else {
    const auto predict = [&](const Batch& batch) {
      Batch outputs;
      add_named_outputs("output", model.predict_step(batch).output, outputs);
      return outputs;
    };
    write_onnx(module, predict, example_for(module, data), file, {});
  }
}

}  // namespace levin::detail
