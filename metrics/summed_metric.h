#pragma once

#include <cmath>

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>

#include <levin/operators.h>
#include <levin/plugin.h>

#include "sticky_flag.h"

namespace metrics {

/// A metric that follows from a sum over the samples, and so does not depend on
/// how the data was cut into batches or ranks. After the first batch, its state
/// stays in the same tensors, on the output's device.
class SummedMetric : public levin::Metric {
 public:
  at::Tensor compute(levin::Group& group) final {
    report_bad_input();

    // This uses all_gather rather than all_reduce, because a rank that saw no
    // data does not know the shape of the sum.
    at::Tensor total;
    for (const auto& sum : group.all_gather(copy_of_sum())) {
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

  void reset() final {
    forget_bad_input();
    has_data_.lower();
    if (sum_.defined()) {
      sum_.zero_();
    }
  }

  void save(levin::StateDict& state) const final {
    report_bad_input();
    if (const auto sum = copy_of_sum(); sum.defined()) {
      state.set("sum", sum);
    }
  }

  void load(const levin::StateDict& state) final {
    reset();
    if (state.contains("sum")) {
      const at::Tensor& saved = state.tensor("sum");
      add(sum_.defined() ? saved.to(sum_.device()) : saved);
    }
  }

 protected:
  /// One batch's part of the sum, in float64 or int64.
  virtual at::Tensor sum_of(const levin::Batch& data,
                            const at::Tensor& output) = 0;

  /// The metric's value, from the sum over some batches.
  virtual at::Tensor finish(const at::Tensor& sum) const = 0;

  /// Throws if sum_of() has found a fault that it could not report at once.
  virtual void report_bad_input() const {}
  virtual void forget_bad_input() const {}

  /// Returns a float64 tensor of two numbers: the sum of `values`, and their
  /// count. If there is a mask, only the values that it marks count.
  static at::Tensor total_and_count(const at::Tensor& values,
                                    const at::Tensor& mask = {}) {
    if (mask.defined()) {
      const auto kept = values.scalar_type() == at::kBool
                            ? values & mask
                            : at::where(mask, values, 0);
      return at::stack({kept.sum(at::kDouble), mask.sum(at::kDouble)});
    }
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

  /// It is undefined if no batch has been added since the last reset.
  at::Tensor copy_of_sum() const {
    return has_data_.is_raised() ? sum_.clone() : at::Tensor();
  }

  void add(const at::Tensor& sum) {
    if (!sum_.defined() || sum_.sizes() != sum.sizes()) {
      if (has_data_.is_raised()) {
        throw levin::Error(
            "the number of classes in the output changed between batches");
      }
      sum_ = sum.new_zeros(sum.sizes());
    } else if (sum_.device() != sum.device()) {
      sum_ = sum_.to(sum.device());
    }
    has_data_.place_beside(sum);
    has_data_.raise();
    sum_.add_(sum.detach());
  }

  at::Tensor sum_;
  StickyFlag has_data_;
};

}  // namespace metrics
