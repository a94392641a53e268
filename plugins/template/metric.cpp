#include <ATen/ops/zeros.h>

#include <levin/plugin.h>

namespace {

/// The mean size of the outputs. It keeps a sum and a count, so its value does
/// not depend on how the data is cut into batches or ranks.
class MyPlugin final : public levin::Metric {
 public:
  static constexpr std::string_view name() { return "my_plugin"; }

  void update(const levin::Batch& /*data*/, const levin::Step& step) override {
    totals_[0].add_(step.output.abs().sum().cpu());
    totals_[1].add_(step.output.numel());
  }

  at::Tensor compute(levin::Group& group) override {
    const auto pooled = totals_.clone();
    group.all_reduce(pooled);
    return pooled[0].div(pooled[1]);
  }

  void reset() override { totals_.zero_(); }

  void save(levin::StateDict& state) const override {
    state.set("totals", totals_);
  }
  void load(const levin::StateDict& state) override {
    state.copy_to("totals", totals_);
  }

 private:
  at::Tensor totals_ = at::zeros({2}, at::kDouble);
};

}  // namespace

LEVIN_PLUGIN(MyPlugin)
