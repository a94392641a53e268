#include "global_average_loss.h"

#include <cmath>
#include <optional>

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/stack.h>

#include <levin/plugin/metric_extensions.h>

#include "common/host_access.h"

namespace {

class GlobalAverage final : public levin::GlobalAverageLoss,
                            public levin::MergeableMetric {
 public:
  static constexpr std::string_view name() { return "global_average_loss"; }
  static constexpr std::string_view help() {
    return "The mean of Step::loss over every measurement on every rank.";
  }

  static levin::OptionTable option_table() {
    return {{"take_avg_loss", "boolean", "true",
             "Whether each loss is a mean. If not, it is a sum."},
            {"dist_sync_on_step", "boolean", "false",
             "Whether a batch's own value is pooled over the ranks."},
            {"process_group", "list", "",
             "The ranks to pool over. Any other rank keeps to itself."}};
  }

  GlobalAverage(const levin::Options& options, const levin::Context& context)
      : takes_average_(options.get("take_avg_loss", true)),
        syncs_on_step_(options.get("dist_sync_on_step", false)),
        all_ranks_(context.group()) {
    if (const auto ranks = options.find<std::vector<int>>("process_group")) {
      own_group_ = all_ranks_.subgroup(*ranks).value_or(levin::Group());
    }
  }

  void update(const at::Tensor& loss, int64_t count) override {
    // Use plain doubles where possible, since tensor operations on one number
    // would add microseconds to each step.
    if (count > 0 && loss.defined() && loss.numel() == 1 &&
        metrics::is_readable(loss) && sum_.is_cpu()) {
      const double factor = takes_average_ ? static_cast<double>(count) : 1;
      *sum_.data_ptr<double>() += loss.item<double>() * factor;
      *count_.data_ptr<int64_t>() += count;
    } else {
      add(sum_of(loss, count), count);
    }
  }

  at::Tensor forward(const at::Tensor& loss, int64_t count) override {
    return add_and_average(loss, count, all_ranks_);
  }

  at::Tensor compute() override { return compute(all_ranks_); }
  void set_process_group(const levin::Group& group) override {
    own_group_ = group;
  }

  void update(const levin::Batch& /*data*/, const levin::Step& step) override {
    update(step.loss, count_of(step));
  }

  at::Tensor forward(const levin::Batch& /*data*/, const levin::Step& step,
                     levin::Group& group) override {
    const int64_t count = count_of(step);
    return add_and_average(count == 0 ? zero() : step.loss, count, group);
  }

  at::Tensor compute(levin::Group& group) override {
    return average(sum_, count_, own_group_.value_or(group));
  }

  // A metric with a group of its own cannot share the collective of all ranks.
  void* extension(std::string_view id) override {
    return id == MergeableMetric::kId && !own_group_
               ? static_cast<MergeableMetric*>(this)
               : nullptr;
  }

  at::Tensor local_state() const override { return packed(sum_, count_); }

  at::Tensor compute_from(std::span<const at::Tensor> states) const override {
    const auto totals = at::stack({states.data(), states.size()}).sum(0);
    return ratio(totals[0], totals[1]);
  }

  void reset() override {
    sum_.zero_();
    count_.zero_();
  }

  void save(levin::StateDict& state) const override {
    state.set("loss_sum", sum_.clone());
    state.set_integer("num_measurements", count_.item<int64_t>());
  }

  void load(const levin::StateDict& state) override {
    sum_.fill_(state.number("loss_sum"));
    count_.fill_(state.integer("num_measurements"));
  }

 private:
  static at::Tensor zero() { return at::scalar_tensor(0, at::kDouble); }

  static int64_t count_of(const levin::Step& step) {
    const double weight = step.weight.value_or(1);
    if (std::trunc(weight) != weight) {
      throw levin::Error(c10::str("Step::weight is ", weight,
                                  ", expected a whole number of measurements"));
    }
    return static_cast<int64_t>(weight);
  }

  at::Tensor sum_of(const at::Tensor& loss, int64_t count) const {
    if (!loss.defined() || loss.numel() != 1 || count < 0) {
      throw levin::Error("expected a scalar loss and a count of at least 0");
    }
    // Widen before multiplying, or the product is rounded to float32.
    const auto wide = loss.detach().reshape({}).to(at::kDouble);
    if (count == 0) {
      // A loss over zero measurements is often NaN, which must not reach the
      // sum.
      return takes_average_ ? zero() : wide.nan_to_num(0, 0, 0);
    }
    return takes_average_ ? wide.mul(count) : wide;
  }

  void add(const at::Tensor& sum, int64_t count) {
    if (!sum.is_cpu() && sum.device() != sum_.device()) {
      sum_ = sum_.to(sum.device());
      count_ = count_.to(sum.device());
    }
    sum_.add_(sum);
    count_.add_(count);
  }

  at::Tensor add_and_average(const at::Tensor& loss, int64_t count,
                             const levin::Group& group) {
    const auto sum = sum_of(loss, count);
    add(sum, count);
    const auto own_count = at::scalar_tensor(count, sum.options());
    const levin::Group pool = own_group_.value_or(group);
    return syncs_on_step_ && pool.size() > 1 ? average(sum, own_count, pool)
                                             : ratio(sum, own_count);
  }

  static at::Tensor ratio(const at::Tensor& sum, const at::Tensor& count) {
    return sum.div(count).masked_fill(count.eq(0), NAN);
  }

  /// A float64 holds any count below 2^53 exactly, so one tensor carries both.
  static at::Tensor packed(const at::Tensor& sum, const at::Tensor& count) {
    return at::stack({sum, count.to(at::kDouble)});
  }

  /// All-reduces copies of the sum and the count, so that a second call counts
  /// nothing twice.
  static at::Tensor average(const at::Tensor& sum, const at::Tensor& count,
                            const levin::Group& group) {
    const auto totals = packed(sum, count).cpu();
    group.all_reduce(totals);
    return ratio(totals[0], totals[1]);
  }

  bool takes_average_;
  bool syncs_on_step_;
  levin::Group all_ranks_;
  std::optional<levin::Group> own_group_;

  // The first loss takes them to its device. They are only changed in place.
  at::Tensor sum_ = zero();
  at::Tensor count_ = at::scalar_tensor(0, at::kLong);
};

}  // namespace

LEVIN_PLUGIN(GlobalAverage)
