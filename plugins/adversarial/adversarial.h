// The adversarial plugin, for calls from a hand-written loop:
//
//   auto context = levin::Registry().context();
//   context.offer("critic", levin::Network::of(critic));
//   auto loss = context.create<levin::AdversarialLoss>("adversarial", options);
//
// Nothing needs to link the plugin.
#pragma once

#include <functional>

#include <levin/plugin.h>

namespace levin {

class LEVIN_API AdversarialLoss : public Loss {
 public:
  /// Returns a loss that is averaged to a scalar. The targets have the logits'
  /// shape, and are 1 for the kind of sample that the option high_means names
  /// and 0 for the other.
  using Criterion = std::function<at::Tensor(const at::Tensor& logits,
                                             const at::Tensor& targets)>;

  /// Trains the adversary for one step on detached inputs, and returns its loss
  /// from before the step. Do not call it between forward() and the backward
  /// pass of the loss that forward() returned.
  virtual at::Tensor train_adv(const at::Tensor& fake, const at::Tensor& real,
                               const at::Tensor& condition = {}) = 0;

  /// The generator's loss. Gradients reach `fake`, and never the adversary.
  /// Only feature matching needs `real`.
  virtual Term forward(const at::Tensor& fake, const at::Tensor& real = {},
                       const at::Tensor& condition = {}) = 0;

  /// Replaces the loss that the options name.
  virtual void set_criterion(Criterion criterion) = 0;

  virtual const Network& adversary() const = 0;
  virtual Optimizer& optimizer() = 0;
};

}  // namespace levin
