// Levin on plain torch::nn modules, with default settings.
#include "soft_actor_critic.h"
#include "turns.h"
#include "workloads.h"

namespace bench {
namespace {

class TakesTurns : public levin::Module {
 public:
  TakesTurns(const Workload& workload, std::string loss_name)
      : loss_name_(std::move(loss_name)), turns_(workload.device) {}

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

class Learner : public TakesTurns {
 public:
  explicit Learner(const Workload& workload)
      : TakesTurns(workload, "train_loss"),
        model_(
            register_module("model", std::make_shared<SingleLoss>(workload))) {}

  levin::Step training_step(const levin::Batch& batch) override {
    return {.loss = model_->loss(batch)};
  }

 private:
  std::shared_ptr<SingleLoss> model_;
};

class Gan : public TakesTurns {
 public:
  explicit Gan(const Workload& workload)
      : TakesTurns(workload, "train_adversarial/adversary_loss") {
    offer("critic", make_critic());
  }

  levin::Step training_step(const levin::Batch& batch) override {
    const auto noise =
        torch::randn({batch.size(), kNoise}, batch["x"].options());
    return {.output = generator_->forward(noise)};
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

class Agent : public levin::Module {
 public:
  bool automatic_optimization() const override { return false; }

  levin::Step training_step(const levin::Batch& batch) override {
    const auto minimize = [&](size_t optimizer, const torch::Tensor& loss) {
      optimizers()[optimizer].zero_grad();
      manual_backward(loss);
      optimizers()[optimizer].step();
    };
    return {.loss = model_->update(batch, minimize)};
  }

 private:
  std::shared_ptr<SoftActorCritic> model_ =
      register_module("model", std::make_shared<SoftActorCritic>());
};

constexpr std::string_view kAgentConfig = R"({"optimizers": [
  {"name": "adam", "parameters": "model.critics.*"},
  {"name": "adam", "parameters": "model.actor.*"},
  {"name": "adam", "parameters": "model.log_temperature"}]})";

template <typename Model>
void fit(const Workload& workload, const levin::Options& config) {
  levin::Trainer trainer(workload.configure(config).with(
      "trainer.limit_train_batches", std::to_string(workload.steps)));
  const levin::TensorLoader train(
      load_data(workload),
      {.batch_size = workload.batch_size, .shuffle = true});
  Model model(workload);
  trainer.fit(model, train);
}

void step_agent(const Workload& workload) {
  Agent agent;
  levin::Stepper stepper(
      agent, workload.configure(levin::Options::parse(kAgentConfig)));
  const levin::Batch replay_buffer = load_data(workload);

  Turns turns(workload.device);
  do {
    for_each_batch(workload, replay_buffer, [&](const levin::Batch& batch) {
      stepper.step(batch);
      turns.step_done();
    });
  } while (turns.epoch_done(stepper.end_epoch().at("train_loss")));
}

}  // namespace

void run_levin(const Workload& workload) {
  if (workload.model == "sac") {
    step_agent(workload);
  } else if (workload.model == "gan") {
    fit<Gan>(workload, levin::Options::parse(kGanConfig));
  } else {
    fit<Learner>(workload, {});
  }
}

}  // namespace bench
