// Runs that are small enough to work out on paper.
#include "scenarios.h"

namespace worker {
namespace {

/// The loss is w * mean(x), from w = 0. A batch with a negative x is skipped.
class Slope : public levin::Module {
 public:
  Step training_step(const Batch& batch) override {
    return batch["x"].min().item<double>() < 0 ? Step()
                                               : validation_step(batch);
  }

  Step validation_step(const Batch& batch) override {
    const auto mean = batch["x"].mean();
    log(is_training() ? "train_x" : "val_x", mean);
    log("rank_" + std::to_string(run().group().rank()), mean);
    return {.loss = w_ * mean, .output = batch["x"]};
  }

 private:
  Tensor w_ = register_parameter("w", torch::zeros({}, torch::kDouble));

  // The ranks must be able to compare and share a sparse buffer too.
  Tensor sparse_ =
      register_buffer("sparse", torch::eye(2, torch::kDouble).to_sparse());
};

/// "streams" has a list of batches for each rank.
levin::StreamLoader own_stream(const Options& streams) {
  return levin::StreamLoader([streams](const levin::Pass& pass) {
    return [batches = streams.items().at(pass.rank).items(),
            next = size_t{0}]() mutable -> std::optional<Batch> {
      if (next == batches.size()) {
        return std::nullopt;
      }
      return Batch{{"x", batches[next++].as<Tensor>()}};
    };
  });
}

StateDict fit_and_predict(Trainer& trainer, const levin::Loader& loader) {
  Slope model;
  StateDict seen;
  note_results(trainer.fit(model, loader, loader), seen);
  note_weights(model, seen);
  seen.set("predictions", trainer.predict(model, loader));
  return seen;
}

}  // namespace

StateDict fit_scalar(Trainer& trainer) {
  const Options options = trainer.config()["model"];
  if (options.contains("streams")) {
    return fit_and_predict(trainer, own_stream(options["streams"]));
  }
  return fit_and_predict(
      trainer, levin::TensorLoader({{"x", options.get<Tensor>("values")}},
                                   {.batch_size = options.get("batch", 1)}));
}

}  // namespace worker
