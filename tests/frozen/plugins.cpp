// One plugin of each behaviour, built against the headers in include/. They
// reach to the ends of the virtual tables, where a shifted entry would show.
#include <levin/operators.h>
#include <levin/plugin.h>

#include "layout.h"

namespace {

using at::Tensor;
using levin::Batch;
using levin::Context;
using levin::Options;

class OldRegularizer final : public levin::Regularizer {
 public:
  static constexpr std::string_view name() { return "old_regularizer"; }
  static levin::OptionTable option_table() {
    return {{"slope", "number", "1", "A factor on the output's mean."}};
  }

  explicit OldRegularizer(const Options& options)
      : slope_(options.get("slope", 1.0)) {}

  void prepare(Batch& batch) override { batch.set("copy", batch["x"]); }

  levin::Term compute(const Batch& data, const Tensor& output,
                      const Context& context) override {
    return {.value = output.mean() * slope_,
            .metrics = {{"copy", data["copy"].sum()},
                        {"items", context.step_weight()}}};
  }

 private:
  double slope_;
};

class OldLoss final : public levin::Loss {
 public:
  static constexpr std::string_view name() { return "old_loss"; }

  levin::Scalars update(const Batch& /*data*/, const Tensor& /*output*/,
                        const Context& /*context*/) override {
    return {{"updates", ++updates_}};
  }

  levin::Term compute(const Batch& /*data*/, const Tensor& output,
                      const Context& /*context*/) override {
    return {.value = output.sum()};
  }

  void save(levin::StateDict& state) const override {
    state.set_number("updates", updates_);
  }
  void load(const levin::StateDict& state) override {
    updates_ = state.number("updates");
  }

 private:
  double updates_ = 0;
};

class OldMetric final : public levin::Metric {
 public:
  static constexpr std::string_view name() { return "old_metric"; }

  void update(const Batch& data, const levin::Step& step) override {
    latest_ = data["x"].sum().mul(step.weight.value_or(0));
  }
  Tensor compute(levin::Group& group) override {
    return latest_.mul(group.size());
  }
  void reset() override { latest_.reset(); }

 private:
  Tensor latest_;
};

class OldCallback final : public levin::Callback {
 public:
  static constexpr std::string_view name() { return "old_callback"; }

  void on_term_end(levin::Run& run, const levin::TermReport& term) override {
    run.log(
        "heaviest", term.weight(),
        {.on_step = false, .on_epoch = true, .reduce = levin::Reduction::kMax});
    run.log_histogram("weight", run.weights().front().value());
  }

  void on_log_histogram(levin::Run& run, int64_t /*step*/,
                        std::string_view /*name*/,
                        const Tensor& /*values*/) override {
    run.request_checkpoint(run.log_dir() / "asked_for.ckpt");
  }
};

}  // namespace

extern "C" LEVIN_API void get_old_layout(frozen::Layout& layout) {
  layout = frozen::layout_in_these_headers();
}

LEVIN_PLUGIN(OldRegularizer)
LEVIN_PLUGIN(OldLoss)
LEVIN_PLUGIN(OldMetric)
LEVIN_PLUGIN(OldCallback)
