#pragma once

#include <levin/app/lr_finder.h>
#include <levin/plugin/behaviours.h>
#include <levin/train/environment.h>

namespace levin::detail {

/// Makes a fit into the sweep of Trainer::find_lr(): it sets the rate before
/// each step, notes the loss, and in the end puts the weights back.
class LrSweep final : public Callback {
 public:
  explicit LrSweep(const LrFinderOptions& options);

  /// The same set-up, but it writes nothing and nothing else steers the rate.
  Environment environment_from(Environment fit) const;

  const LrFinderResult& curve() const { return curve_; }

  void setup(Run& run) override;
  void on_train_batch_start(Run& run, const Batch& batch) override;
  void on_train_batch_end(Run& run, const Step& step,
                          const Batch& batch) override;
  void teardown(Run& run) override;
  void on_exception(Run& run, const std::exception& error) override;

 private:
  double lr_at(int64_t step) const;

  LrFinderOptions options_;
  LrFinderResult curve_;
  StateDict weights_before_;

  int64_t step_ = 0;
  double loss_sum_ = 0;
  double weight_sum_ = 0;
  double moving_average_ = 0;
};

}  // namespace levin::detail
