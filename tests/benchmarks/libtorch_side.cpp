// The loop that LibTorch's tutorials teach. Levin only reads the data files.
#include <ATen/autocast_mode.h>

#include "soft_actor_critic.h"
#include "turns.h"
#include "workloads.h"

namespace bench {
namespace {

using torch::Tensor;

class Samples : public torch::data::datasets::Dataset<Samples> {
 public:
  explicit Samples(const levin::Batch& data) : x_(data["x"]), y_(data["y"]) {}

  torch::data::Example<> get(size_t index) override {
    const auto row = static_cast<int64_t>(index);
    return {x_[row], y_[row]};
  }
  std::optional<size_t> size() const override { return x_.size(0); }

 private:
  Tensor x_, y_;
};

using Train = std::function<void(const levin::Batch&)>;

/// Returns a function that runs an epoch of labelled images through
/// torch::data.
std::function<void(const Train&)> loaded_epoch(const Workload& workload,
                                               const levin::Batch& data) {
  const std::shared_ptr loader = torch::data::make_data_loader(
      Samples(data).map(torch::data::transforms::Stack<>()),
      workload.batch_size);
  return [loader, limit = workload.steps](const Train& train) {
    int64_t steps = 0;
    for (const auto& batch : *loader) {
      train({{"x", batch.data}, {"y", batch.target}});
      if (++steps == limit) {
        break;
      }
    }
  };
}

/// `step` trains on a batch and returns its loss.
void take_turns(const Workload& workload,
                const std::function<Tensor(const levin::Batch&)>& step) {
  const levin::Batch data = load_data(workload);
  std::function<void(const Train&)> run_epoch = [&](const Train& train) {
    for_each_batch(workload, data, train);
  };
  // Nobody would take samples one by one from a GPU or a replay buffer.
  if (workload.device.is_cpu() && data.contains("y")) {
    run_epoch = loaded_epoch(workload, data);
  }

  Turns turns(workload.device);
  Tensor sum;
  do {
    sum = torch::zeros({}, workload.device);
    run_epoch([&](const levin::Batch& batch) {
      sum += step(batch).detach();
      turns.step_done();
    });
  } while (turns.epoch_done(sum.item<double>() /
                            static_cast<double>(workload.steps)));
}

void train_single_loss(const Workload& workload) {
  SingleLoss model(workload);
  model.to(workload.device);
  torch::optim::Adam optimizer(model.parameters());

  take_turns(workload, [&](const levin::Batch& batch) {
    at::autocast::set_autocast_enabled(at::kCPU, workload.uses_bf16);
    auto loss = model.loss(batch);
    at::autocast::set_autocast_enabled(at::kCPU, false);
    at::autocast::clear_cache();

    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    return loss;
  });
}

void train_gan(const Workload& workload) {
  auto generator = make_generator();
  auto critic = make_critic();
  generator->to(workload.device);
  critic->to(workload.device);
  const auto options = torch::optim::AdamOptions(1e-4).betas({0.5, 0.9});
  torch::optim::Adam generator_optimizer(generator->parameters(), options);
  torch::optim::Adam critic_optimizer(critic->parameters(), options);

  take_turns(workload, [&](const levin::Batch& batch) {
    const Tensor& real = batch["x"];
    const auto fake = generator->forward(
        torch::randn({real.size(0), kNoise}, real.options()));
    const auto mixed =
        torch::lerp(fake.detach(), real,
                    torch::rand({real.size(0), 1}, real.options()))
            .requires_grad_();
    const auto slope = torch::autograd::grad({critic->forward(mixed).sum()},
                                             {mixed}, {}, true, true)[0];
    auto gap =
        critic->forward(fake.detach()).mean() - critic->forward(real).mean();

    critic_optimizer.zero_grad();
    (gap + 10 * (slope.norm(2, 1) - 1).square().mean()).backward();
    critic_optimizer.step();

    generator_optimizer.zero_grad();
    (-critic->forward(fake).mean())
        .backward({}, {}, false, generator->parameters());
    generator_optimizer.step();
    return gap;
  });
}

void train_agent(const Workload& workload) {
  SoftActorCritic model;
  model.to(workload.device);
  std::vector<std::unique_ptr<torch::optim::Adam>> optimizers;
  for (const auto& parameters : model.parameters_by_optimizer()) {
    optimizers.push_back(
        std::make_unique<torch::optim::Adam>(parameters.values()));
  }

  take_turns(workload, [&](const levin::Batch& batch) {
    return model.update(batch, [&](size_t optimizer, const Tensor& loss) {
      optimizers[optimizer]->zero_grad();
      loss.backward();
      optimizers[optimizer]->step();
    });
  });
}

}  // namespace

void run_libtorch(const Workload& workload) {
  if (workload.model == "sac") {
    train_agent(workload);
  } else if (workload.model == "gan") {
    train_gan(workload);
  } else {
    train_single_loss(workload);
  }
}

}  // namespace bench
