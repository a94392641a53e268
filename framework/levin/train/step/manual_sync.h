#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <levin/distributed/gradient_sync.h>
#include <levin/optim/algorithm.h>
#include <levin/optim/optimizer.h>

namespace levin::detail {

/// Manual optimization on several ranks.
///
/// Each manual_backward averages the gradients, so that what training_step does
/// with them next is the same on all ranks. A rank without data never runs
/// training_step, so the others announce their moves and it follows.
class ManualSync {
 public:
  struct Step {
    size_t optimizer;
    bool has_closure;
  };

  ManualSync(Group group, std::vector<Optimizer>& optimizers,
             int64_t bucket_bytes);

  void begin_batch(double samples);
  void after_backward();
  void before_step(const Step& step);

  /// Averages the gradients, unless manual_backward has just done so.
  void settle_gradients();

  /// Call at the end of training_step or of a closure. It joins the other
  /// ranks' moves until they are there too, or take a step, which it returns.
  std::optional<Step> follow();

  /// The closure, with follow() after each call. Null stays null.
  Closure followed(const Closure& closure);

 private:
  // A step's number is kFirstStep + 2 * optimizer + has_closure.
  static constexpr int64_t kDone = 0;
  static constexpr int64_t kBackward = 1;
  static constexpr int64_t kFirstStep = 2;

  int64_t announce(int64_t move);
  void copy_state_from(int leader);

  Group group_;
  std::vector<Optimizer>& optimizers_;
  NamedTensors parameters_;
  GradientSync sync_;

  double weight_ = 0;  // 0 on a rank that follows
  bool is_averaged_ = false;
};

}  // namespace levin::detail
