// A classifier with every kind of batch norm. On three ranks its slices have
// two rows, one or none.
#include <levin/graph.h>

#include "collective_counter.h"
#include "scenarios.h"

namespace worker {
namespace {

class Normalized : public levin::Module {
 public:
  Normalized(const Options& options, int rank)
      : way_(options.get("way", "plain")),
        recomputes_(options.get("recomputes", false)),
        rank_(rank) {
    exported_->named_modules()["layers.3"]->eval();  // its dropout
  }

  bool automatic_optimization() const override { return way_ != "manual"; }

  Step training_step(const Batch& batch) override {
    ++calls;
    Step step = validation_step(batch);
    if (way_ == "manual") {
      optimizers()[0].zero_grad();
      manual_backward(step.loss);
      optimizers()[0].step();
    }
    return step;
  }

  Step validation_step(const Batch& batch) override {
    std::optional<c10::InferenceMode> inference;
    if (way_ == "inference" && !is_training()) {
      inference.emplace();
    }
    const auto pass = std::bind_front(&Normalized::forward, this);
    const Tensor logits =
        recomputes_ ? levin::recomputed(pass, batch["x"], batch["is_node"])
                    : pass(batch["x"], batch["is_node"]);
    const Tensor losses = torch::cross_entropy_loss(logits, batch["y"], {}, 0);
    if (way_ != "masked") {
      return {.loss = losses.mean(), .output = logits};
    }
    const Tensor& mask = batch["is_labelled"];
    return {.loss = (losses * mask).sum() / mask.sum().clamp_min(1),
            .output = logits,
            .mask = mask};
  }

  int64_t calls = 0;

 private:
  Tensor forward(const Tensor& x, const Tensor& is_node) {
    const Tensor image = conv_(x);
    Tensor hidden = (planes_(image) + instances_(image)).tanh().flatten(1);
    if (way_ != "lopsided" || rank_ != 1) {
      hidden = rows_(linear_(hidden)).tanh();
    } else {
      hidden = linear_(hidden);
    }
    hidden = hidden + untracked_(hidden.square()) + frozen_(hidden) +
             nodes_(hidden, is_node);
    return exported_(hidden);
  }

  std::string way_;
  bool recomputes_;
  int rank_;
  nn::Conv2d conv_ = register_module("conv", nn::Conv2d(1, 2, 2));
  nn::BatchNorm2d planes_ = register_module("planes", nn::BatchNorm2d(2));
  nn::InstanceNorm2d instances_ =
      register_module("instances", nn::InstanceNorm2d(2));
  nn::Linear linear_ = register_module("linear", nn::Linear(8, 4));
  nn::BatchNorm1d rows_ = register_module("rows", nn::BatchNorm1d(4));
  nn::BatchNorm1d untracked_ = register_module(
      "untracked",
      nn::BatchNorm1d(nn::BatchNormOptions(4).track_running_stats(false)));
  nn::BatchNorm1d frozen_ = [this] {
    nn::BatchNorm1d norm(4);
    norm->eval();
    return register_module("frozen", norm);
  }();
  levin::BatchNorm nodes_ = register_module(
      "nodes", levin::BatchNorm(4, {.allow_single_element = true}));
  levin::Exported exported_ = register_module(
      "exported",
      levin::Exported(SOURCE_DIR
                      "/tests/reference/expected/exported/regularized.pt2"));
};

/// Gives each batch whole to one rank, and never to the same one twice in a
/// row.
levin::StreamLoader in_turns(const levin::Loader& loader) {
  return levin::StreamLoader([&loader](const levin::Pass& pass) {
    return [next = loader.open({.seed = pass.seed, .epoch = pass.epoch}), pass,
            turn = 0]() mutable {
      const std::optional<Batch> batch = next();
      return !batch || ++turn % pass.world_size == pass.rank ? batch : Batch();
    };
  });
}

}  // namespace

StateDict normalize(Trainer& trainer) {
  const Options options = trainer.config()["model"];
  const int64_t samples = options.get("samples", 42);
  const Tensor ids = torch::arange(samples);
  const levin::TensorLoader loader({{"x", torch::randn({samples, 1, 3, 3})},
                                    {"y", torch::randint(3, {samples})},
                                    {"is_node", ids % 7 != 0},
                                    {"is_labelled", ids % 3 != 0}},
                                   {.batch_size = 5, .shuffle = true});

  Normalized model(options, trainer.group().rank());
  StateDict seen;
  note_results(options.get("in_turns", false)
                   ? trainer.fit(model, in_turns(loader), loader)
                   : trainer.fit(model, loader, loader),
               seen);
  note_weights(model, seen);
  seen.set_integer("calls", model.calls);
  if (trainer.stop_signal() == 0) {
    seen.set("results/predictions", trainer.predict(model, loader));
  }
  return seen;
}

StateDict normalize_with_held_sums(Trainer& trainer) {
  Normalized model(trainer.config()["model"], trainer.group().rank());
  levin::Stepper stepper(
      model, trainer.config(), {},
      levin::Group(std::make_shared<CollectiveCounter>(trainer.group())));

  StateDict seen;
  for (int step = 0; step < 10; ++step) {
    const Batch batch = {{"x", torch::randn({4, 1, 3, 3}, torch::kDouble)},
                         {"y", torch::randint(3, {4})},
                         {"is_node", torch::ones({4}, torch::kBool)}};
    stepper.step(batch);
    stepper.predict(batch);
  }
  seen.set_integer("calls", model.calls);
  return seen;
}

}  // namespace worker
