#include <algorithm>

#include <c10/util/ScopeExit.h>

#include <levin/objective/report_data.h>
#include <levin/train/log/loss_log.h>
#include <levin/train/log/step_reporter.h>

namespace levin::detail {

void StepReporter::before_batch(const Batch& batch) {
  if (progress_.batches_in_window == 0) {
    meters_.begin_step();
  }
  hooks_.call(&Hooks::on_train_batch_start, batch);
}

void StepReporter::after_batch(const Step& step, const Batch& batch) {
  commit_logged_values(step);

  // Autograd remembers a parameter's shape for as long as a graph holds it.
  const auto end = c10::make_scope_exit([&] {
    latest_report_ = without_history(latest_report_);
    commit_logged_values(step);
  });
  hooks_.call(&Hooks::on_train_batch_end, step, batch);
}

void StepReporter::mark() {
  marked_report_ = latest_report_;
  meters_.mark();
}

void StepReporter::undo() {
  waiting_work_ = nullptr;
  latest_report_ = marked_report_.value_or(Report());
  meters_.return_to_mark();
}

void StepReporter::when_sure(std::function<void()> work) {
  if (marked_report_) {
    waiting_work_ = std::move(work);
  } else {
    work();
  }
}

void StepReporter::before_update() {
  if (const auto work = std::exchange(waiting_work_, nullptr)) {
    work();
  }
}

// What a skipped batch has logged still counts, by the batch's size.
void StepReporter::commit_logged_values(const Step& step) {
  meters_.commit(step.weight.value_or(0));
}

// A hook ends a device's graph, so one that nobody overrides is not recorded.
template <typename Hook, typename Call, typename... Values>
void StepReporter::in_step(std::string_view name, Hook hook, const Call& call,
                           const Values&... values) const {
  if (!is_recording() || hooks_.is_overridden(hook)) {
    on_host({name, Timing::kInPlace}, call, values...);
  }
}

void StepReporter::after_forward(const Step& step) {
  on_host(
      {"logging with Step::weight", Timing::kAfter},
      [this](double weight) { meters_.commit(weight); },
      step.weight.value_or(0));
}

void StepReporter::term_started(const TermReport& report) {
  const auto call = [this](const TermReport& term) {
    hooks_.call(&Hooks::on_term_start, term.label(), term.weight());
  };
  in_step("on_term_start", &Hooks::on_term_start, call, report);
}

void StepReporter::term_ended(const TermReport& report) {
  const auto call = [this](const TermReport& term) {
    hooks_.call(&Hooks::on_term_end, term);
  };
  in_step("on_term_end", &Hooks::on_term_end, call, report);
}

void StepReporter::term_failed(std::string_view label,
                               const std::exception& error) {
  hooks_.call(&Hooks::on_term_exception, label, error);
}

bool StepReporter::logs(std::string_view name,
                        std::span<const TermConfig> terms) {
  const auto belongs_to = [name](const std::string& label) {
    return name == "train_" + label || name.starts_with("train_" + label + "/");
  };
  return belongs_to("loss") || belongs_to("total_loss") ||
         std::ranges::any_of(terms, [&](const TermConfig& term) {
           return belongs_to(term.plugin.label);
         });
}

void StepReporter::after_terms(const Report& report, double weight) {
  on_host({"logging the loss", Timing::kAfter},
          std::bind_front(&StepReporter::log_terms, this), report, weight);
}

void StepReporter::log_terms(const Report& report, double weight) {
  latest_report_ = report;

  // A value's name is train_<label> or train_<label>/<part>.
  constexpr LogStyle kStyle{
      .on_step = true, .on_epoch = true, .is_builtin = true};
  LoggedValue count{.number = weight};
  const auto log = [&](std::string_view label, std::string_view part,
                       const LoggedValue& value) {
    name_.assign("train_")
        .append(label)
        .append(part.empty() ? "" : "/")
        .append(part);
    meters_.add_counted(name_, "", value, kStyle, count);
  };
  const auto log_tensor = [&](std::string_view label, std::string_view part,
                              const at::Tensor& value, double factor = 1) {
    if (value.defined()) {
      log(label, part, LoggedValue::of(value, factor));
    }
  };

  const ReportData& data = report.data();
  log_with_supervised(meters_, "train_loss", data.step_loss, report, kStyle,
                      weight);
  log_tensor("loss", "grad_norm", data.base_grad_norm);
  if (has_terms_) {
    log_with_supervised(meters_, "train_total_loss", data.unsupervised_total,
                        report, kStyle, weight);
    log_tensor("total_loss", "grad_norm", data.total_grad_norm);
  }

  for (const TermReport& term : data.terms) {
    const TermData& own = term.data();
    count = own.is_supervised() ? LoggedValue::of(own.count)
                                : LoggedValue{.number = weight};
    log_tensor(own.label, "", own.term.value);
    log(own.label, "weight", {.number = own.weight});
    log_tensor(own.label, "contribution", own.term.value, own.weight);
    log_tensor(own.label, "grad_norm", own.grad_norm);
    log_tensor(own.label, "grad_norm_weighted", own.grad_norm, own.weight);
    for (const auto& metric : own.term.metrics) {
      log_tensor(own.label, metric.name, metric.value);
    }
  }
}

void StepReporter::after_metrics(const Scalars& values, double weight) {
  meters_.add_step_metrics(values, weight);
}

void StepReporter::before_zero_grad(Optimizer& optimizer) {
  in_step("on_before_zero_grad", &Hooks::on_before_zero_grad,
          [this, &optimizer] {
            hooks_.call(&Hooks::on_before_zero_grad, optimizer);
          });
}

void StepReporter::before_backward(const at::Tensor& loss) {
  const auto call = [this](const at::Tensor& tensor) {
    hooks_.call(&Hooks::on_before_backward, tensor);
  };
  in_step("on_before_backward", &Hooks::on_before_backward, call, loss);
}

void StepReporter::after_backward() {
  in_step("on_after_backward", &Hooks::on_after_backward,
          [this] { hooks_.call(&Hooks::on_after_backward); });
}

void StepReporter::before_optimizer_step(Optimizer& optimizer) {
  hooks_.call(&Hooks::on_before_optimizer_step, optimizer);
}

bool StepReporter::watches_gradients() const {
  return hooks_.is_overridden(&Hooks::on_before_optimizer_step);
}

void StepReporter::after_optimizer_step() {
  ++progress_.global_step;
}

}  // namespace levin::detail
