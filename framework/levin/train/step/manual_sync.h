#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <levin/distributed/gradient_sync.h>
#include <levin/optim/algorithm.h>
#include <levin/optim/optimizer.h>

namespace levin::detail {

/// The gradient reducer of manual optimization.
///
/// Each manual_backward averages the gradients, so that whatever training_step
/// does with them next is the same on all ranks. A rank without data never runs
/// training_step. So the ranks announce each backward pass and each step, and
/// such a rank takes part in them from join(), much as with PyTorch's Join.
/// In a group of one, all of this does nothing.
class ManualSync final : public GradientReducer {
 public:
  struct OptimizerStep {
    size_t optimizer;
    bool has_closure;
  };

  ManualSync(Group group, std::span<Optimizer> optimizers, SyncOptions options);

  void begin_batch(double samples);
  void after_backward() override;
  void before_step(const OptimizerStep& step);

  /// Averages the gradients, unless manual_backward has just done so.
  void finish(const GradientShare& share) override;
  void follow_resize() override { sync_.follow_resize(); }

  /// Call at the end of training_step or of a closure. It takes part in the
  /// other ranks' backward passes until they reach that end too. If they step
  /// an optimizer first, it returns that step, and the caller must take it.
  std::optional<OptimizerStep> join();

  /// The closure, followed by join(). An empty closure stays empty.
  Closure with_join(const Closure& closure);

 private:
  // A step's action is kFirstStep + 2 * optimizer + has_closure.
  static constexpr int64_t kDone = 0;
  static constexpr int64_t kBackward = 1;
  static constexpr int64_t kFirstStep = 2;

  /// Tells the other ranks this rank's next action. Returns that of the ranks
  /// that are still in training_step, or kDone if there are none.
  int64_t announce(int64_t action);
  void copy_state_from(int leader);

  Group group_;
  std::span<Optimizer> optimizers_;
  NamedTensors parameters_;
  GradientSync sync_;

  double weight_ = 0;  // it is 0 on a rank that has joined
  bool is_averaged_ = false;
};

}  // namespace levin::detail
