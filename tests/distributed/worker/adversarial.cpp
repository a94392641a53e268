#include <levin/plugins/adversarial.h>

#include "scenarios.h"

namespace worker {
namespace {

nn::Sequential small_critic() {
  return nn::Sequential(nn::Linear(5, 8), nn::Tanh(), nn::Linear(8, 1));
}

nn::Sequential normalizing_critic() {
  nn::Sequential critic(nn::Unflatten(nn::UnflattenOptions(1, {1, 5})),
                        nn::BatchNorm1d(1), nn::Flatten(), nn::Linear(5, 1));
  return critic;
}

/// The adversarial example in small, with its noise in the batch.
class Generator : public levin::Module {
 public:
  explicit Generator(bool normalizes) {
    offer("critic", normalizes ? normalizing_critic() : small_critic());
  }

  Step training_step(const Batch& batch) override {
    return {.output = generator_->forward(batch["noise"])};
  }

 private:
  nn::Sequential generator_ = register_module(
      "generator", nn::Sequential(nn::Linear(3, 8), nn::LeakyReLU(),
                                  nn::Linear(8, 5), nn::Sigmoid()));
};

levin::TensorLoader fixed_draws() {
  return levin::TensorLoader({{"x", torch::rand({43, 5}, torch::kDouble)},
                              {"noise", torch::randn({43, 3}, torch::kDouble)},
                              {"mix", torch::rand({43}, torch::kDouble)},
                              {"fake", torch::rand({43, 5}, torch::kDouble)}},
                             {.batch_size = 7, .shuffle = true});
}

}  // namespace

StateDict generate(Trainer& trainer) {
  const auto loader = fixed_draws();
  Generator model(trainer.config()["model"].get("normalizes", false));
  shift_by_rank(model, trainer.group());

  StateDict seen;
  note_results(trainer.fit(model, loader), seen);
  note_weights(model, seen);
  return seen;
}

/// A hand-written loop, in which nothing but the plugin keeps the ranks alike.
StateDict train_adversary(Trainer& trainer) {
  const levin::Group& group = trainer.group();
  const auto loader = fixed_draws();
  const auto critic = small_critic();
  critic.ptr()->to(torch::kDouble);
  shift_by_rank(*critic, group);

  auto context = levin::Registry().context({.group = group});
  context.offer("critic", levin::Network::of(critic));
  const auto loss = context.create<levin::AdversarialLoss>(
      "adversarial", Options::parse(R"({"adversary": "critic"})"));

  for (auto next =
           loader.open({.rank = group.rank(), .world_size = group.size()});
       const auto batch = next();) {
    loss->train_adv((*batch)["fake"], (*batch)["x"]);
  }
  StateDict seen;
  note_weights(*critic, seen);
  return seen;
}

}  // namespace worker
