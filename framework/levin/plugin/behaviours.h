// The things that a plugin can be, besides an UpdateRule and an LrCurve.
//
// Built plugins depend on these classes' virtual tables, so nothing here can
// ever be added, moved or removed. Later abilities arrive through extension().
#pragma once

#include <cstdint>
#include <string_view>

#include <levin/core/api.h>
#include <levin/core/batch.h>
#include <levin/core/group.h>
#include <levin/core/plugin_base.h>
#include <levin/core/state_dict.h>
#include <levin/core/step.h>
#include <levin/optim/lr_curve.h>
#include <levin/optim/update_rule.h>
#include <levin/plugin/hooks.h>
#include <levin/plugin/term.h>

namespace levin {

class Context;

/// A penalty that is added to the loss.
class LEVIN_API Regularizer : public Plugin {
 public:
  static constexpr PluginKind kKind = PluginKind::kRegularizer;
  ~Regularizer() override;

  /// Runs before the forward pass, for example to ask for a field's gradient.
  virtual void prepare(Batch&) {}

  /// `output` is Step::output, and `data` is the batch with Step::extras.
  /// Padding has been taken out of both.
  virtual Term compute(const Batch& data, const at::Tensor& output,
                       const Context& context) = 0;
};

/// A term that may own and train something, such as an adversary.
class LEVIN_API Loss : public Plugin {
 public:
  static constexpr PluginKind kKind = PluginKind::kLoss;
  ~Loss() override;

  virtual void prepare(Batch&) {}

  /// Trains what the loss owns, on a detached output and extras, before any
  /// term is computed. What it returns is logged with the term's metrics.
  virtual Scalars update(const Batch& /*data*/, const at::Tensor& /*output*/,
                         const Context&) {
    return {};
  }

  /// Takes the place of update() on a rank that has no data for this batch. It
  /// must join the collectives that update() makes on the other ranks.
  virtual void sit_out(const Context&) {}

  virtual Term compute(const Batch& data, const at::Tensor& output,
                       const Context& context) = 0;
};

/// A measure over an epoch. Each stage and each loader has its own instance.
class LEVIN_API Metric : public Plugin {
 public:
  static constexpr PluginKind kKind = PluginKind::kMetric;
  ~Metric() override;

  /// Runs without gradients. `step` holds only real rows, and has a weight.
  virtual void update(const Batch& data, const Step& step) = 0;

  /// The value over all ranks' updates. It leaves the state as it is. Every
  /// rank calls it, one that saw no data too.
  virtual at::Tensor compute(Group& group) = 0;

  /// For the groups that a Trainer, a Run and a Context give.
  at::Tensor compute(const Group& group) {
    Group handle = group;
    return compute(handle);
  }

  virtual void reset() = 0;

  /// Updates, and returns this batch's own value, if the metric has one. On a
  /// rank without data, `data` and `step` are empty and the weight is 0.
  virtual at::Tensor forward(const Batch& data, const Step& step,
                             Group& /*group*/) {
    if (step.weight != 0) {
      update(data, step);
    }
    return {};
  }
};

/// Something that watches or steers a run through its hooks.
class LEVIN_API Callback : public Plugin, public Hooks {
 public:
  static constexpr PluginKind kKind = PluginKind::kCallback;
  ~Callback() override;
};

/// A callback that "trainer.logger" names. It writes down what on_log,
/// on_log_image, on_log_histogram and on_log_text are given.
class LEVIN_API Logger : public Callback {
 public:
  static constexpr PluginKind kKind = PluginKind::kLogger;
  ~Logger() override;

  /// Like the other three, it is called on rank 0 alone.
  virtual void on_log_text(Run&, int64_t /*step*/, std::string_view /*name*/,
                           std::string_view /*text*/) {}
};

}  // namespace levin
