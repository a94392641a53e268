#pragma once

#include <levin/levin.h>

namespace worker {

/// A regularizer whose state differs from rank to rank.
class Baseline final : public levin::Regularizer {
 public:
  static constexpr std::string_view name() { return "baseline"; }

  levin::Term compute(const levin::Batch& /*data*/, const at::Tensor& output,
                      const levin::Context& /*context*/) override {
    mean_ = (mean_ + output.mean().item<double>()) / 2;
    return {.value = (output - mean_).square().mean()};
  }

  void save(levin::StateDict& state) const override {
    state.set_number("mean", mean_);
  }
  void load(const levin::StateDict& state) override {
    mean_ = state.number("mean");
  }

 private:
  double mean_ = 0;
};

}  // namespace worker
