#pragma once

#include <optional>

#include <levin/train/step/optimization.h>
#include <levin/train/step/supervised_window.h>

namespace levin::detail {

/// Runs backward on each batch's total, and steps the optimizers at the end
/// of each accumulation window.
class AutomaticOptimization final : public Optimization {
 public:
  /// Checks that the optimizers and the config suit it.
  explicit AutomaticOptimization(const OptimizationParts& parts);

  bool is_manual() const override { return false; }
  void end_batch(const BatchLoss& loss, WindowPosition position) override;
  void flush_window() override;
  void resize(const at::Tensor& parameter, const at::Tensor& from) override;

  void save(StateDict& state) const override;
  void load(std::span<const StateDict> windows) override;

 private:
  void step(const Closure& closure);
  void warn_of_new_parameters();

  /// The closure that an optimizer such as L-BFGS calls for each evaluation.
  Closure closure_for(const BatchLoss& loss, const at::Tensor& first_total);

  NamedTensors parameters_;
  UpdateTarget target_;
  bool needs_closure_;
  const torch::nn::Module& module_;
  const Progress& progress_;
  Updater updater_;
  /// It is only needed if a window can have several batches or ranks.
  std::optional<SupervisedWindow> supervised_;
  NamedTensors known_parameters_;
};

}  // namespace levin::detail
