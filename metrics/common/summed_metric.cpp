#include "summed_metric.h"

#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>

#include <levin/operators.h>

namespace metrics {

void SummedMetric::update(const levin::Batch& data, const levin::Step& step) {
  add(sum_of(data, output_of(step)));
}

at::Tensor SummedMetric::forward(const levin::Batch& data,
                                 const levin::Step& step,
                                 levin::Group& /*group*/) {
  if (step.weight == 0) {
    return {};
  }
  const auto sum = sum_of(data, output_of(step));
  add(sum);
  return finish(sum);
}

void SummedMetric::reset() {
  forget_bad_input();
  has_data_.lower();
  if (sum_.defined()) {
    sum_.zero_();
  }
}

at::Tensor SummedMetric::local_state() const {
  report_bad_input();
  return has_data_.is_raised() ? sum_.clone() : at::Tensor();
}

at::Tensor SummedMetric::compute_from(
    std::span<const at::Tensor> states) const {
  at::Tensor total;
  for (const at::Tensor& sum : states) {
    if (!sum.defined()) {
      continue;
    }
    if (!total.defined()) {
      total = sum.clone();
    } else if (total.sizes() == sum.sizes()) {
      accumulate(total, sum);
    } else {
      throw levin::Error(
          "the number of classes or columns in the output differs between the "
          "ranks");
    }
  }
  return total.defined() ? finish(total) : not_a_number();
}

void SummedMetric::save(levin::StateDict& state) const {
  if (const auto sum = local_state(); sum.defined()) {
    state.set("sum", sum);
  }
}

void SummedMetric::load(const levin::StateDict& state) {
  reset();
  if (state.contains("sum")) {
    const at::Tensor& saved = state.tensor("sum");
    add(sum_.defined() ? saved.to(sum_.device()) : saved);
  }
}

void SummedMetric::accumulate(const at::Tensor& total,
                              const at::Tensor& part) const {
  total.add_(part);
}

at::Tensor SummedMetric::total_and_count(const at::Tensor& values,
                                         const at::Tensor& mask) {
  if (mask.defined()) {
    const auto kept = values.scalar_type() == at::kBool
                          ? values & mask
                          : at::where(mask, values, 0);
    return at::stack({kept.sum(at::kDouble), mask.sum(at::kDouble)});
  }
  auto sum =
      values.new_full({2}, values.numel(), values.options().dtype(at::kDouble));
  sum[0].copy_(values.sum(at::kDouble));
  return sum;
}

void SummedMetric::add(const at::Tensor& sum) {
  if (!sum_.defined() || sum_.sizes() != sum.sizes()) {
    if (has_data_.is_raised()) {
      throw levin::Error(
          "the number of classes or columns in the output changed between "
          "batches");
    }
    sum_ = sum.new_zeros(sum.sizes());
  } else if (sum_.device() != sum.device()) {
    sum_ = sum_.to(sum.device());
  }
  has_data_.place_beside(sum);
  has_data_.raise();
  accumulate(sum_, sum.detach());
}

}  // namespace metrics
