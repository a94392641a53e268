#pragma once

#include <levin/train/step/manual_sync.h>
#include <levin/train/step/optimization.h>

namespace levin::detail {

/// Lets training_step call manual_backward and the optimizers itself. While it
/// lives, Optimizer::step() goes through the Updater, so that such a step has
/// hooks, gradient sync, loss scaling and clipping too.
class ManualOptimization final : public Optimization {
 public:
  /// Refuses the parts of the config that it would have to ignore.
  explicit ManualOptimization(const OptimizationParts& parts);
  ManualOptimization(const ManualOptimization&) = delete;
  ManualOptimization& operator=(const ManualOptimization&) = delete;
  ~ManualOptimization() override;

  bool is_manual() const override { return true; }
  void begin_batch(int64_t samples) override;
  void end_batch(const BatchLoss& loss, WindowPosition position) override;

  /// What Trainable::manual_backward does.
  void backward(const at::Tensor& loss, bool retain_graph);

  void resize(const at::Tensor& /*parameter*/,
              const at::Tensor& /*from*/) override {
    updater_.follow_resize();
  }

  void save(StateDict& state) const override;
  void load(std::span<const StateDict> windows) override;

 private:
  /// What Optimizer::step does.
  void step(size_t optimizer, const Closure& closure);
  void finish_batch();
  void update(size_t optimizer, double weight, const Closure& closure);

  std::span<Optimizer> optimizers_;
  const torch::nn::Module& module_;
  std::shared_ptr<ManualSync> sync_;
  Updater updater_;
  double batch_samples_ = 0;

  /// The same, for the tensor work. A recording may put the call off that sets
  /// the other.
  double samples_in_step_ = 0;
};

}  // namespace levin::detail
