#pragma once

#include <optional>
#include <span>
#include <vector>

#include <levin/config/run_config.h>
#include <levin/train/trainable.h>

namespace levin::detail {

/// The module's optimizers. There are none until a fit configures them.
class OptimizerSet {
 public:
  explicit OptimizerSet(const RunConfig& config) : config_(config) {}

  std::span<Optimizer> all() { return optimizers_; }
  std::span<const Optimizer> all() const { return optimizers_; }

  /// Calls configure_optimizers, adds the config's scheduler, and leaves out
  /// the parameters that plugins have claimed.
  void configure(Trainable& model, const Context& context);

  /// Does what trainer.shard_optimizer says. It warns of an optimizer that
  /// cannot be.
  void shard(const Group& ranks) const;

  /// What the default configure_optimizers returns.
  std::vector<Optimizer> from_config(const NamedTensors& parameters);

  /// Tells the schedulers how long the fit will be, where that is known.
  void plan_schedulers(std::optional<int64_t> epochs,
                       std::optional<int64_t> steps) const;

 private:
  void add_shared_scheduler(const SchedulerConfig& scheduler);
  void check_suit_automatic(const NamedTensors& parameters) const;

  const RunConfig& config_;
  std::vector<Optimizer> optimizers_;
  bool has_used_config_ = false;
};

}  // namespace levin::detail
