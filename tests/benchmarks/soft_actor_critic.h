// Soft actor-critic with a learned temperature (Haarnoja et al., 2018).
#pragma once

#include <cmath>
#include <numbers>

#include "workloads.h"

namespace bench {

class SoftActorCritic : public nn::Module {
 public:
  /// Takes a step on a loss, with the optimizer of that number.
  using Minimize = std::function<void(size_t, const torch::Tensor&)>;

  SoftActorCritic() {
    const torch::NoGradGuard no_grad;
    for (size_t i = 0; i < target_weights_.size(); ++i) {
      target_weights_[i].requires_grad_(false).copy_(critic_weights_[i]);
    }
  }

  std::vector<levin::NamedTensors> parameters_by_optimizer() const {
    return {critics_->named_parameters(), actor_->named_parameters(),
            named_parameters(/*recurse=*/false)};
  }

  /// Trains on a batch of transitions, and returns the actor's loss.
  torch::Tensor update(const levin::Batch& batch, const Minimize& minimize) {
    const auto temperature = log_temperature_.detach().exp();
    minimize(kCritics, critic_loss(batch, temperature));

    // The actor's loss needs no gradients for the critics' weights.
    set_critics_trainable(false);
    const auto [action, log_prob] = act(batch["state"]);
    const auto value = critics_->lower_value(batch["state"], action);
    const auto actor_loss = ((temperature * log_prob) - value).mean();
    minimize(kActor, actor_loss);
    set_critics_trainable(true);

    // The entropy that the temperature aims at is -1 for each axis.
    minimize(kTemperature,
             log_temperature_ * (kAxes - log_prob.detach().mean()));

    const torch::NoGradGuard no_grad;
    at::_foreach_lerp_(target_weights_, critic_weights_, kTargetRate);
    return actor_loss.detach();
  }

 private:
  static constexpr size_t kCritics = 0;
  static constexpr size_t kActor = 1;
  static constexpr size_t kTemperature = 2;

  static constexpr double kDiscount = 0.99;
  static constexpr double kTargetRate = 0.005;
  static constexpr double kFirstTemperature = 0.2;

  struct Critics : nn::Module {
    std::pair<torch::Tensor, torch::Tensor> values(
        const torch::Tensor& state, const torch::Tensor& action) {
      const auto input = torch::cat({state, action}, 1);
      return {first->forward(input), second->forward(input)};
    }

    torch::Tensor lower_value(const torch::Tensor& state,
                              const torch::Tensor& action) {
      const auto [one, other] = values(state, action);
      return torch::minimum(one, other);
    }

    nn::Sequential first =
        register_module("first", perceptron({2 * kAxes, 64, 64, 1}));
    nn::Sequential second =
        register_module("second", perceptron({2 * kAxes, 64, 64, 1}));
  };

  /// Draws an action, and returns it with its log-probability.
  std::pair<torch::Tensor, torch::Tensor> act(const torch::Tensor& state) {
    const auto outputs = actor_->forward(state).chunk(2, 1);
    const auto log_std = outputs[1].clamp(-5, 2);
    const auto noise = torch::randn_like(log_std);
    const auto action = (outputs[0] + (log_std.exp() * noise)).tanh();

    const auto log_density = (-0.5 * noise.square()) - log_std -
                             (0.5 * std::log(2 * std::numbers::pi));
    const auto log_slope = (1 + 1e-6 - action.square()).log();
    return {action, (log_density - log_slope).sum(1, /*keepdim=*/true)};
  }

  torch::Tensor critic_loss(const levin::Batch& batch,
                            const torch::Tensor& temperature) {
    torch::Tensor target;
    {
      const torch::NoGradGuard no_grad;
      const auto [action, log_prob] = act(batch["next_state"]);
      const auto value = targets_->lower_value(batch["next_state"], action);
      target =
          batch["reward"] + (kDiscount * (value - (temperature * log_prob)));
    }
    const auto [one, other] = critics_->values(batch["state"], batch["action"]);
    return torch::mse_loss(one, target) + torch::mse_loss(other, target);
  }

  void set_critics_trainable(bool is_trainable) {
    for (const auto& weight : critic_weights_) {
      weight.requires_grad_(is_trainable);
    }
  }

  nn::Sequential actor_ =
      register_module("actor", perceptron({kAxes, 64, 64, 2 * kAxes}));
  std::shared_ptr<Critics> critics_ =
      register_module("critics", std::make_shared<Critics>());
  std::shared_ptr<Critics> targets_ =
      register_module("targets", std::make_shared<Critics>());
  torch::Tensor log_temperature_ = register_parameter(
      "log_temperature", torch::full({}, std::log(kFirstTemperature)));

  std::vector<torch::Tensor> critic_weights_ = critics_->parameters();
  std::vector<torch::Tensor> target_weights_ = targets_->parameters();
};

}  // namespace bench
