// Reinforcement learning in a loop of the program's own: it plays, hands what
// it played to a Stepper, and saves as it goes. Stop it and start it again, and
// it ends just as if it had not been stopped.
//
//   own_loop config.json [--data.rounds=N ...]
#include <iostream>

#include <levin/levin.h>

#include "../arguments.h"
#include "cart_pole.h"

namespace {

constexpr int64_t kLongestEpisode = 200;

class Policy : public levin::Module {
 public:
  torch::Tensor logprobs(const torch::Tensor& state) {
    return net_->forward(state).log_softmax(-1);
  }

  // REINFORCE. Episodes are padded to one length, and the mask keeps the
  // padding from the entropy bonus in config.json.
  levin::Step training_step(const levin::Batch& batch) override {
    const auto output = logprobs(batch["state"]);
    const auto taken =
        output.gather(-1, batch["action"].unsqueeze(-1)).squeeze(-1);
    const auto gains =
        (taken * batch["advantage"]).masked_select(batch["alive"]);
    return {.loss = -gains.mean(),
            .output = output,
            .weight = gains.numel(),
            .mask = batch["alive"]};
  }

 private:
  torch::nn::Sequential net_ = register_module(
      "net", torch::nn::Sequential(torch::nn::Linear(4, 32), torch::nn::Tanh(),
                                   torch::nn::Linear(32, 2)));
};

/// Plays some episodes. Each field is [episode, time, ...].
levin::Batch play(Policy& policy, int64_t episodes) {
  const torch::NoGradGuard no_grad;
  CartPoles carts(episodes);
  std::vector<torch::Tensor> states;
  std::vector<torch::Tensor> actions;
  std::vector<torch::Tensor> alive;
  while (std::ssize(states) < kLongestEpisode &&
         carts.is_upright().any().item<bool>()) {
    states.push_back(carts.state());
    alive.push_back(carts.is_upright());
    actions.push_back(
        policy.logprobs(carts.state()).exp().multinomial(1).squeeze(1));
    carts.push(actions.back());
  }

  // An action is good if its cart lasted longer than others that were still up.
  const auto is_alive = torch::stack(alive, 1);
  const auto remaining = is_alive.flip(1).cumsum(1).flip(1).to(torch::kFloat);
  const auto advantage = remaining - (remaining.sum(0) / is_alive.sum(0));
  return {{"state", torch::stack(states, 1)},
          {"action", torch::stack(actions, 1)},
          {"advantage",
           advantage / (advantage.masked_select(is_alive).std() + 1e-6)},
          {"alive", is_alive}};
}

void train(const levin::Options& config) {
  const levin::Options data = config["data"];
  const auto rounds = data.get<int64_t>("rounds");
  const auto episodes = data.get<int64_t>("episodes");
  const auto checkpoint = data.get<std::filesystem::path>("checkpoint");
  data.reject_unknown_keys();

  torch::manual_seed(config.get<int64_t>("seed"));
  Policy policy;
  levin::Stepper stepper(policy, config);

  levin::StateDict own_state;
  own_state.set_number("episode_length", 0);
  if (std::filesystem::exists(checkpoint)) {
    own_state = stepper.load(checkpoint);
    std::cerr << "going on from round " << stepper.global_step() << " in "
              << checkpoint << '\n';
  }

  while (stepper.global_step() < rounds) {
    const levin::Batch batch = play(policy, episodes);
    stepper.step(batch);
    own_state.set("episode_length", batch["alive"].sum(1).mean(torch::kDouble));

    if (stepper.global_step() % 10 == 0 || stepper.global_step() == rounds) {
      stepper.save(checkpoint, own_state);
      std::cerr << "round " << stepper.global_step()
                << ": the pole stays up for "
                << own_state.number("episode_length") << " of "
                << kLongestEpisode << " ticks\n";
    }
  }
  std::cout << "episode_length  " << own_state.number("episode_length") << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  train(config_from(argc, argv));
} catch (const std::exception& error) {
  std::cerr << "error: " << levin::message_of(error) << '\n';
  return 1;
}
