// The loop that LibTorch's tutorials teach. Levin only reads the data files.
#include <ATen/autocast_mode.h>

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

/// `step` trains on a batch and returns its loss.
template <typename Step>
void take_turns(const Workload& workload, Step step) {
  const auto loader = torch::data::make_data_loader(
      Samples(load_data(workload)).map(torch::data::transforms::Stack<>()),
      workload.batch_size);

  Turns turns;
  double sum = 0;
  do {
    sum = 0;
    int64_t steps = 0;
    for (const auto& batch : *loader) {
      sum += step(batch.data, batch.target).template item<double>();
      turns.step_done();
      if (++steps == workload.steps) {
        break;
      }
    }
  } while (turns.epoch_done(sum / static_cast<double>(workload.steps)));
}

void train_classifier(const Workload& workload) {
  auto net = make_classifier(workload.model);
  torch::optim::Adam optimizer(net->parameters());

  take_turns(workload, [&](const Tensor& x, const Tensor& y) {
    at::autocast::set_autocast_enabled(at::kCPU, workload.uses_bf16);
    auto loss = nn::functional::cross_entropy(net->forward(x), y);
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
  const auto options = torch::optim::AdamOptions(1e-4).betas({0.5, 0.9});
  torch::optim::Adam generator_optimizer(generator->parameters(), options);
  torch::optim::Adam critic_optimizer(critic->parameters(), options);

  take_turns(workload, [&](const Tensor& real, const Tensor& /*labels*/) {
    const auto fake = generator->forward(torch::randn({real.size(0), kNoise}));
    const auto mixed =
        torch::lerp(fake.detach(), real, torch::rand({real.size(0), 1}))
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

}  // namespace

void run_libtorch(const Workload& workload) {
  torch::manual_seed(0);
  if (workload.model == "gan") {
    train_gan(workload);
  } else {
    train_classifier(workload);
  }
}

}  // namespace bench
