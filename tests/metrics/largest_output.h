// The manual's example of a metric that shares the epoch's collective.
#pragma once

#include <cmath>

#include <levin/levin.h>
#include <levin/plugin/metric_extensions.h>

namespace testing {

class LargestOutput final
    : public levin::Extended<levin::Metric, levin::MergeableMetric> {
 public:
  static constexpr std::string_view name() { return "largest_output"; }

  at::Tensor local_state() const override { return largest_; }

  at::Tensor compute_from(std::span<const at::Tensor> states) const override {
    return at::stack({states.data(), states.size()}).max();
  }

  // A hand-written loop still calls this.
  at::Tensor compute(levin::Group& group) override {
    return compute_from(group.all_gather(local_state()));
  }

  void update(const levin::Batch& /*data*/, const levin::Step& step) override {
    largest_ =
        at::maximum(step.output.max(), largest_.to(step.output.device()));
  }

  void reset() override { largest_ = nothing(); }

  void save(levin::StateDict& state) const override {
    state.set("largest", largest_);
  }
  void load(const levin::StateDict& state) override {
    largest_ = state.tensor("largest");
  }

 private:
  static at::Tensor nothing() {
    return at::scalar_tensor(-INFINITY, at::kDouble);
  }

  at::Tensor largest_ = nothing();
};

}  // namespace testing
