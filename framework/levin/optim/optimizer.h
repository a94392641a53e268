#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <levin/core/api.h>
#include <levin/core/options.h>
#include <levin/core/state_dict.h>
#include <levin/core/tensor.h>

namespace torch::optim {
class Optimizer;
}

namespace levin {

namespace detail {
struct OptimizerParts;
}

/// An optimizer and its learning-rate scheduler, with state that is saved by
/// parameter name. Copies are handles to the same optimizer.
class LEVIN_API Optimizer {
 public:
  /// Takes what the config's "optimizer" takes. Inside a run, or a plugin's
  /// constructor, it finds the same plugins as that does. Elsewhere it finds
  /// those of an empty Registry.
  Optimizer(const Options& spec, const NamedTensors& parameters);

  /// Any of LibTorch's optimizers. `names` must cover its parameters.
  Optimizer(std::shared_ptr<torch::optim::Optimizer> optimizer,
            const NamedTensors& names);

  /// For the framework's own use.
  explicit Optimizer(std::shared_ptr<detail::OptimizerParts> parts);

  /// Updates the parameters that have a gradient. Only L-BFGS needs the
  /// closure, which recomputes the gradients and returns the loss.
  void step(const std::function<at::Tensor()>& closure = {});

  /// Drops the gradients.
  void zero_grad();

  std::string name() const;
  const NamedTensors& parameters() const;

  size_t group_count() const;
  double lr(size_t group = 0) const;
  void set_lr(double lr, size_t group = 0);

  /// Takes what the config's "lr_scheduler" takes. It steers the groups that
  /// have no scheduler of their own.
  void set_lr_scheduler(const Options& spec);

  /// The Trainer calls this itself, except under manual optimization. It
  /// steps the groups' own schedulers too. A plateau scheduler needs the
  /// monitored value.
  void step_lr_scheduler(std::optional<double> monitored = std::nullopt);

  /// Under trainer.shard_optimizer, every rank must call it, and gets all
  /// state.
  void save(StateDict& state) const;
  void load(const StateDict& state);

  detail::OptimizerParts& parts() const;

 private:
  std::shared_ptr<detail::OptimizerParts> parts_;
};

}  // namespace levin
