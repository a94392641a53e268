// The metrics inside a training step.
#include "metrics/measuring.h"

namespace testing {
namespace {

/// Classifies the pixels of [B, 2, H, W] pictures, of which some are padding.
class Segmenter : public levin::Module {
 public:
  Step training_step(const Batch& batch) override {
    const Tensor logits = layer_(batch["x"]);
    return {.loss = logits.square().mean(),
            .output = logits,
            .mask = batch["is_real"]};
  }

 private:
  torch::nn::Conv2d layer_ =
      register_module("layer", torch::nn::Conv2d(2, 3, 1));
};

Batch pictures_for(int step) {
  const auto generator = at::make_generator<at::CPUGeneratorImpl>(step + 1);
  return {{"x", torch::randn({4, 2, 5, 5}, generator)},
          {"y", torch::randint(3, {4, 5, 5}, generator, torch::kLong)},
          {"regions", torch::randint(2, {4, 3, 5, 5}, generator)},
          {"is_real", torch::arange(4).ne(step % 4)}};
}

/// An epoch of eight batches. With a `stop`, it resumes there in a new Stepper.
levin::Results epoch_of(const Options& config, int stop = -1) {
  const TempDir folder;
  std::optional<Segmenter> model;
  std::optional<levin::Stepper> stepper;
  const auto start = [&] {
    stepper.reset();
    torch::manual_seed(0);
    stepper.emplace(model.emplace(), config);
  };

  start();
  for (int step = 0; step < 8; ++step) {
    if (step == stop) {
      stepper->save(folder / "a.ckpt");
      start();
      stepper->load(folder / "a.ckpt");
    }
    stepper->step(pictures_for(step));
  }
  return stepper->end_epoch();
}

TEST_CASE("a resumed or compiled epoch gives the same metrics") {
  const auto config =
      quiet(R"({"metrics": [
    {"name": "iou", "options": {"class_dim": 1}, "on_step": true},
    {"name": "average_precision", "options": {"class_dim": 1}},
    {"name": "calibration_error", "options": {"class_dim": 1}},
    {"name": "r2", "options": {"target_field": "regions"}},
    {"name": "f1", "options": {"class_dim": 1, "task": "multilabel",
                               "target_field": "regions"}}]})")
          .with("trainer.precision", GENERATE("32-true", "bf16-mixed"));
  const auto compiled = config.with("trainer.compile", "strict");

  const levin::Results plain = epoch_of(config);
  const levin::Results resumed = epoch_of(config, /*stop=*/3);
  const levin::Results replayed = epoch_of(compiled);
  for (const char* name : {"train_iou", "train_average_precision", "train_f1",
                           "train_calibration_error", "train_r2"}) {
    CAPTURE(name);
    CHECK(resumed.at(name) == plain.at(name));
    CHECK(replayed.at(name) == near(plain.at(name), 1e-5));
  }
}

}  // namespace
}  // namespace testing
