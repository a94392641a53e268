// A pole on a cart, which a push to the left or right must keep upright. The
// constants are those of Barto, Sutton and Anderson (1983).
#pragma once

#include <torch/torch.h>

/// Many carts at once, one to a row: position, speed, angle, angular speed.
class CartPoles {
 public:
  explicit CartPoles(int64_t count)
      : state_(torch::empty({count, 4}).uniform_(-0.05, 0.05)) {}

  const torch::Tensor& state() const { return state_; }

  /// `actions` is 0 for left and 1 for right.
  void push(const torch::Tensor& actions) {
    constexpr double kGravity = 9.8;
    constexpr double kTotalMass = 1.1;
    constexpr double kPoleMass = 0.1;
    constexpr double kHalfLength = 0.5;
    constexpr double kSeconds = 0.02;

    const auto parts = state_.unbind(1);
    const auto sine = parts[2].sin();
    const auto cosine = parts[2].cos();
    const auto force = (20 * actions) - 10;

    const auto pull =
        (force + (kPoleMass * kHalfLength * parts[3].square() * sine)) /
        kTotalMass;
    const auto turn =
        ((kGravity * sine) - (cosine * pull)) /
        (kHalfLength *
         ((4.0 / 3) - (kPoleMass * cosine.square() / kTotalMass)));
    const auto move =
        pull - (kPoleMass * kHalfLength * turn * cosine / kTotalMass);

    // A cart that has failed stands still.
    const auto change = torch::stack({parts[1], move, parts[3], turn}, 1);
    state_ = state_ + (kSeconds * change * is_upright().unsqueeze(1));
  }

  torch::Tensor is_upright() const {
    return (state_.select(1, 0).abs() < 2.4) &
           (state_.select(1, 2).abs() < 0.21);
  }

 private:
  torch::Tensor state_;
};
