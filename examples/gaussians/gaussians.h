#pragma once

#include <levin/levin.h>

/// A picture as a sum of coloured 2D Gaussians. Each tensor has a row for each.
class Gaussians : public levin::Module {
 public:
  // The loss is named in config.json, so a step gives only the colours.
  levin::Step training_step(const levin::Batch& batch) override {
    const auto offset = batch["place"].unsqueeze(1) - means_;
    const auto y = offset.select(2, 0);
    const auto x = offset.select(2, 1);

    const auto scales = log_scales_.exp();
    const auto along =
        ((y * angles_.cos()) + (x * angles_.sin())) / scales.select(1, 0);
    const auto across =
        ((x * angles_.cos()) - (y * angles_.sin())) / scales.select(1, 1);
    const auto distance = (along.square() + across.square()).clamp_max(60);
    return {.output = (-0.5 * distance).exp().mm(colours_)};
  }

  levin::Step validation_step(const levin::Batch& batch) override {
    return training_step(batch);
  }

  // A Gaussian that is pulled this way and that covers more than it can draw.
  void on_before_optimizer_step(levin::Run&, levin::Optimizer&) override {
    pull_ += means_.grad().norm(2, 1) * log_scales_.detach().amax(1).exp();
  }

  int64_t count() const { return means_.size(0); }

  /// Drops the faint Gaussians, and splits those that are pulled hardest.
  void split_and_prune(levin::Run& run, int64_t most) {
    const torch::NoGradGuard no_grad;
    const auto kept = (colours_.abs().amax(1) > kFaintest).nonzero().squeeze(1);
    const int64_t splits =
        std::clamp<int64_t>(most - kept.size(0), 0, kept.size(0) / 3);
    const auto by_pull =
        kept.index({pull_.index({kept}).argsort(0, /*descending=*/true)});
    const auto split = by_pull.slice(0, 0, splits);
    const auto whole = by_pull.slice(0, splits);

    // The two halves lie to either side, along the longer axis.
    const auto [log_length, axis] = log_scales_.index({split}).max(1);
    const auto angle = angles_.index({split}) + (axis * std::numbers::pi / 2);
    const auto shift = 0.6 * log_length.exp().unsqueeze(1) *
                       torch::stack({angle.cos(), angle.sin()}, 1);
    const auto shrink = -0.3 * torch::one_hot(axis, 2);

    // One half takes over the optimizer's state, and the other starts afresh.
    const auto from = torch::cat({whole, split, torch::full_like(split, -1)});
    const auto resize = [&](const char* name, const torch::Tensor& old,
                            const torch::Tensor& first,
                            const torch::Tensor& second) {
      run.resize(name, torch::cat({old.index({whole}), first, second}), from);
    };
    const auto of = [&](const torch::Tensor& tensor) {
      return tensor.index({split});
    };

    resize("means", means_, of(means_) + shift, of(means_) - shift);
    resize("log_scales", log_scales_, of(log_scales_) + shrink,
           of(log_scales_) + shrink);
    resize("angles", angles_, of(angles_), of(angles_));
    resize("colours", colours_, 0.7 * of(colours_), 0.7 * of(colours_));
    run.resize("pull", torch::zeros({from.size(0)}), from);
  }

 private:
  static constexpr int64_t kAtFirst = 32;
  static constexpr double kFaintest = 0.04;

  torch::Tensor means_ =
      register_parameter("means", torch::rand({kAtFirst, 2}));
  torch::Tensor log_scales_ =
      register_parameter("log_scales", torch::full({kAtFirst, 2}, -2.0));
  torch::Tensor angles_ =
      register_parameter("angles", 3 * torch::rand({kAtFirst}));
  torch::Tensor colours_ =
      register_parameter("colours", torch::full({kAtFirst, 3}, 0.1));
  torch::Tensor pull_ = register_buffer("pull", torch::zeros({kAtFirst}));
};
