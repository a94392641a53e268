#pragma once

#include <span>
#include <string>

#include <levin/objective/term_config.h>
#include <levin/train/hook_caller.h>
#include <levin/train/log/meter_set.h>
#include <levin/train/loop/progress.h>
#include <levin/train/step/step_listener.h>

namespace levin::detail {

/// Everything that stands around a training step's tensor work: it calls the
/// batch's hooks, logs the loss and the terms, and counts optimizer steps.
class StepReporter final : public StepListener {
 public:
  StepReporter(const HookCaller& hooks, MeterSet& meters, Progress& progress,
               bool has_terms)
      : hooks_(hooks),
        meters_(meters),
        progress_(progress),
        has_terms_(has_terms) {}

  /// Whether `name` is kept for the loss or for one of `terms`.
  static bool logs(std::string_view name, std::span<const TermConfig> terms);

  const Report& latest_report() const { return latest_report_; }
  void drop_report() { latest_report_ = {}; }

  /// The training loop calls these two around the step.
  void before_batch(const Batch& batch);
  void after_batch(const Step& step, const Batch& batch);

  /// Once mark() has been called, undo() takes back all that has been reported
  /// since then.
  void mark();
  void undo();

  void after_forward(const Step& step) override;
  void term_started(const TermReport& report) override;
  void term_ended(const TermReport& report) override;
  void term_failed(std::string_view label,
                   const std::exception& error) override;
  void after_terms(const Report& report, double weight) override;
  void when_sure(std::function<void()> work) override;
  void after_metrics(const Scalars& values, double weight) override;

  void before_zero_grad(Optimizer& optimizer) override;
  void before_backward(const at::Tensor& loss) override;
  void after_backward() override;
  void before_optimizer_step(Optimizer& optimizer) override;
  bool watches_gradients() const override;
  void before_update() override;
  void after_optimizer_step() override;

 private:
  void commit_logged_values(const Step& step);
  void log_terms(const Report& report, double weight);

  /// Runs `call`, which calls `hook`, in the middle of the step.
  template <typename Hook, typename Call, typename... Values>
  void in_step(std::string_view name, Hook hook, const Call& call,
               const Values&... values) const;

  const HookCaller& hooks_;
  MeterSet& meters_;
  Progress& progress_;
  bool has_terms_;

  Report latest_report_;
  std::optional<Report> marked_report_;
  std::function<void()> waiting_work_;
  std::string name_;  // it is reused, so that logging a term allocates nothing
};

}  // namespace levin::detail
