#pragma once

#include <cmath>

#include <ATen/ops/scalar_tensor.h>

#include <levin/operators.h>
#include <levin/plugin.h>

namespace metrics {

/// A metric that follows from a sum over the samples, and so does not depend on
/// how the data was cut into batches or ranks.
class SummedMetric : public levin::Metric {
 public:
  at::Tensor compute(levin::Group& group) final {
    // This uses all_gather rather than all_reduce, because a rank that saw no
    // data does not know the shape of the sum.
    at::Tensor total;
    for (const auto& sum : group.all_gather(sum_)) {
      if (sum.defined()) {
        total = total.defined() ? total + sum : sum;
      }
    }
    return total.defined() ? finish(total)
                           : at::scalar_tensor(NAN, at::kDouble);
  }

  at::Tensor forward(const levin::Batch& data, const levin::Step& step,
                     levin::Group& /*group*/) final {
    if (step.weight == 0) {
      return {};
    }
    const auto sum = sum_of(data, checked(step.output));
    add(sum);
    return finish(sum);
  }

  void update(const levin::Batch& data, const levin::Step& step) final {
    add(sum_of(data, checked(step.output)));
  }

  void reset() final { sum_.reset(); }

  void save(levin::StateDict& state) const final {
    if (sum_.defined()) {
      state.set("sum", sum_);
    }
  }

  void load(const levin::StateDict& state) final {
    sum_ = state.contains("sum") ? state.tensor("sum") : at::Tensor();
  }

 protected:
  /// One batch's part of the sum, in float64 or int64.
  virtual at::Tensor sum_of(const levin::Batch& data,
                            const at::Tensor& output) const = 0;

  /// The metric's value, from the sum over some batches.
  virtual at::Tensor finish(const at::Tensor& sum) const = 0;

  /// Returns a float64 tensor of two numbers: the sum of `values`, and their
  /// count.
  static at::Tensor total_and_count(const at::Tensor& values) {
    auto sum = values.new_full({2}, values.numel(),
                               values.options().dtype(at::kDouble));
    sum[0].copy_(values.sum(at::kDouble));
    return sum;
  }

 private:
  static at::Tensor checked(const at::Tensor& output) {
    if (!output.defined()) {
      throw levin::Error("the step has no output; set Step::output");
    }
    return output;
  }

  void add(const at::Tensor& sum) {
    if (sum_.defined() && sum_.sizes() != sum.sizes()) {
      throw levin::Error(
          "the number of classes in the output changed between batches");
    }
    sum_ = sum_.defined() ? sum_.to(sum.device()) + sum : sum;
  }

  at::Tensor sum_;
};

}  // namespace metrics
