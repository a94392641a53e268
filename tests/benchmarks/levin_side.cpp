// Trainer::fit on plain torch::nn modules, with default settings.
#include "turns.h"
#include "workloads.h"

namespace bench {
namespace {

class TakesTurns : public levin::Module {
 public:
  explicit TakesTurns(std::string loss_name)
      : loss_name_(std::move(loss_name)) {}

  void on_train_batch_end(levin::Run&, const levin::Step&,
                          const levin::Batch&) override {
    turns_.step_done();
  }

  void on_train_epoch_end(levin::Run& run) override {
    if (!turns_.epoch_done(run.results().at(loss_name_))) {
      run.request_stop();
    }
  }

 private:
  std::string loss_name_;
  Turns turns_;
};

class Classifier : public TakesTurns {
 public:
  explicit Classifier(const std::string& name)
      : TakesTurns("train_loss"),
        net_(register_module("net", make_classifier(name))) {}

  levin::Step training_step(const levin::Batch& batch) override {
    return {.loss = nn::functional::cross_entropy(net_->forward(batch["x"]),
                                                  batch["y"])};
  }

 private:
  nn::Sequential net_;
};

class Gan : public TakesTurns {
 public:
  Gan() : TakesTurns("train_adversarial/adversary_loss") {
    offer("critic", make_critic());
  }

  levin::Step training_step(const levin::Batch& batch) override {
    return {.output =
                generator_->forward(torch::randn({batch.size(), kNoise}))};
  }

 private:
  nn::Sequential generator_ = register_module("generator", make_generator());
};

constexpr std::string_view kGanConfig = R"({
  "optimizer": {"name": "adam", "options": {"lr": 0.0001, "betas": [0.5, 0.9]}},
  "losses": [{"name": "adversarial", "options": {
    "adversary": "critic", "loss": "wasserstein", "high_means": "real",
    "optimizer": {"name": "adam", "options": {"lr": 0.0001, "betas": [0.5, 0.9]}},
    "regularizers": [{"name": "gradient_penalty", "weight": 10}]}}]})";

}  // namespace

void run_levin(const Workload& workload) {
  const bool is_gan = workload.model == "gan";
  levin::Trainer trainer(
      levin::Options::parse(is_gan ? kGanConfig : "{}")
          .with("seed", "0")
          .with("trainer.max_epochs", "-1")
          .with("trainer.enable_checkpointing", "false")
          .with("trainer.limit_train_batches", std::to_string(workload.steps))
          .with("trainer.precision",
                workload.uses_bf16 ? "bf16-mixed" : "32-true"));

  const levin::TensorLoader train(
      load_data(workload),
      {.batch_size = workload.batch_size, .shuffle = true});
  if (is_gan) {
    Gan model;
    trainer.fit(model, train);
  } else {
    Classifier model(workload.model);
    trainer.fit(model, train);
  }
}

}  // namespace bench
