#pragma once

#include <optional>
#include <vector>

#include <levin/distributed/gradient_sync.h>
#include <levin/optim/algorithm.h>
#include <levin/optim/loss_scaler.h>
#include <levin/train/run_state.h>
#include <levin/train/step/manual_sync.h>

namespace levin::detail {

/// From a batch's total loss to new weights: backward, accumulation, sync,
/// clipping, the optimizers and their schedulers.
class Descent {
 public:
  /// Calls configure_optimizers, and checks what it returns.
  explicit Descent(RunState& run);
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent();

  bool is_manual() const { return is_manual_; }

  /// Call before the forward pass. A manual step weighs `samples`.
  void begin_batch(int64_t samples);

  /// Adds a batch's gradient to the window. `total` is undefined if the batch
  /// was skipped, or this rank had no part in it.
  void accumulate(const at::Tensor& total, double weight, bool ends_window);

  /// Steps on the window's weighted mean gradient. `recompute` gives the
  /// batch's total again, for an optimizer that asks for it.
  void step(const Closure& recompute);

  /// Call after a manual training_step, or instead of it on a rank without
  /// data.
  void end_manual_batch();

  enum class Interval : uint8_t { kStep, kEpoch };
  enum class Kind : uint8_t { kCurve, kPlateau };
  void step_schedulers(Interval interval, Kind kind);

  /// What is this rank's own: the gradients of a window that is still open.
  void save_window(StateDict& state) const;
  void load_window(const std::vector<StateDict>& shares);

 private:
  void configure_optimizers();
  void check_settings() const;
  void backward(const at::Tensor& loss, double factor, bool retain_graph);
  void step_optimizer(size_t index, const GradientShare& share,
                      const Closure& closure);
  void manual_step(size_t index, const Closure& closure);
  bool prepare_gradients(size_t index, const GradientShare& share);

  RunState& run_;
  LossScaler& scaler_;
  bool is_manual_;
  std::optional<GradientSync> sync_;    // under automatic optimization
  std::optional<ManualSync> lockstep_;  // under manual, on several ranks

  GradientShare share_{.factor = 0, .weight = 0};
  at::Tensor latest_total_;
  double batch_samples_ = 0;
};

}  // namespace levin::detail
