#include <algorithm>
#include <chrono>
#include <span>

#include <ATen/ops/linalg_vector_norm.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <levin/core/tensors.h>
#include <levin/objective/term_pipeline.h>
#include <levin/operators.h>
#include <levin/plugin/context_data.h>

namespace levin::detail {
namespace {

constexpr std::string_view kBadLoss =
    "the loss at step {step} is {value}. The parameters have not been changed "
    "by it";
constexpr std::string_view kBadTerm =
    "its value is {value}. The parameters have not been changed by it";
constexpr std::string_view kBadTotal =
    "the weighted total at step {step} is {value}. The parameters have not "
    "been changed by it";

void check_scalar(const at::Tensor& value, std::string_view what) {
  if (!value.defined() || value.numel() != 1) {
    throw Error(
        fmt::format("{} is {}, expected a scalar", what, describe(value)));
  }
}

void check_metric(const NamedValue& metric) {
  if (!metric.value.defined() || metric.value.numel() != 1) {
    check_scalar(metric.value, fmt::format("its metric \"{}\"", metric.name));
  }
  // Sharing a name in the log would average two unrelated values.
  for (const std::string_view taken :
       {"", "weight", "contribution", "grad_norm", "grad_norm_weighted"}) {
    if (metric.name == taken) {
      throw Error(fmt::format(
          "its metric cannot be named \"{}\", which Levin logs for every term",
          taken));
    }
  }
}

at::Tensor as_scalar(const at::Tensor& value) {
  return value.dim() == 0 ? value : value.reshape({});
}

/// Adds weight * value to a total, which is undefined before the first one.
at::Tensor with_term(const at::Tensor& total, const TermData& term,
                     const WeightSchedule& schedule) {
  const at::Tensor& value = term.term.value;
  if (schedule.is_constant()) {
    if (total.defined()) {
      return total.add(value, term.weight);
    }
    return term.weight == 1 ? value : value * term.weight;
  }
  const at::Tensor weighted = term.current_weight
                                  ? scaled_by(value, term.current_weight)
                                  : value * term.weight;
  return total.defined() ? total + weighted : weighted;
}

/// Explains what LibTorch throws if a term uses an output that is not there.
template <typename Compute>
auto needing_output(const RealRows& real, const Compute& compute) {
  try {
    return compute();
  } catch (const c10::Error& error) {
    if (real.output.defined()) {
      throw;
    }
    throw Error(fmt::format("the step has no output; set Step::output. ({})",
                            message_of(error)));
  }
}

}  // namespace

TermPipeline::TermPipeline(const std::vector<TermConfig>& terms,
                           const Context& context,
                           const ObjectiveOptions& options,
                           TermListener* listener)
    : context_(context), options_(options), listener_(listener) {
  for (const TermConfig& term : terms) {
    terms_.push_back({.is_loss = term.plugin.kind == PluginKind::kLoss,
                      .is_supervised = term.plugin.factory.is_supervised,
                      .weight = term.weight,
                      .every_n_steps = term.every_n_steps,
                      .instance = PluginInstance(term.plugin, context)});
  }
  std::ranges::stable_partition(terms_, &WeightedTerm::is_supervised);
}

TermPipeline TermPipeline::for_evaluation() const {
  TermPipeline supervised({}, context_, {}, /*listener=*/nullptr);
  supervised.checks_finite_ = false;
  std::ranges::copy(std::span(terms_).first(supervised_count()),
                    std::back_inserter(supervised.terms_));
  return supervised;
}

size_t TermPipeline::supervised_count() const {
  return std::ranges::count_if(terms_, &WeightedTerm::is_supervised);
}

std::vector<PluginInstance> TermPipeline::instances() const {
  std::vector<PluginInstance> instances;
  instances.reserve(terms_.size());
  for (const WeightedTerm& term : terms_) {
    instances.push_back(term.instance);
  }
  return instances;
}

void TermPipeline::check_finite(const at::Tensor& scalar,
                                std::string_view complaint,
                                const Context& context) const {
  if (checks_finite_) {
    context.data().host->finite->check(scalar, complaint, context.data().path);
  }
}

bool TermPipeline::WeightedTerm::is_due() const {
  return every_n_steps == 1 ||
         depending_on(
             "which terms are due",
             [host = instance.context().data().host.get(),
              period = every_n_steps] { return host->step % period == 0; });
}

void TermPipeline::prepare(Batch& batch) const {
  for (const auto& term : terms_) {
    if (term.is_due()) {
      term.instance.call([&] {
        term.is_loss ? term.instance.as<Loss>().prepare(batch)
                     : term.instance.as<Regularizer>().prepare(batch);
      });
    }
  }
}

Report TermPipeline::compute(const Batch& batch, const Step& step) const {
  return total_of(batch, step, /*updates=*/true);
}

Report TermPipeline::recompute(const Batch& batch, const Step& step) const {
  return total_of(batch, step, /*updates=*/false);
}

Report TermPipeline::total_of(const Batch& batch, const Step& step,
                              bool updates) const {
  const double weight = checked_weight(step, batch);
  auto report = std::make_shared<ReportData>();
  if (step.loss.defined()) {
    if (!step.loss.is_floating_point()) {
      throw Error(
          fmt::format("Step::loss is {}, expected a floating-point scalar",
                      describe(step.loss)));
    }
    check_finite(step.loss, kBadLoss, context_);
    report->total = report->base_loss = as_scalar(step.loss);
    report->unsupervised_total = report->step_loss = report->total;
  }
  if (empty() && !options_.track_grad_norms) {
    return Report(report);
  }

  const RealRows real = real_rows(batch, step);
  Scope& scope = *context_.data().scope;
  scope.base_loss = report->base_loss;
  scope.weight = weight;
  scope.gradient = [&real](const at::Tensor& value, const at::Tensor& input) {
    return real.gradient(value, input, /*differentiable=*/true);
  };
  const auto release_graph = c10::make_scope_exit([&] {
    scope.base_loss.reset();
    scope.gradient = nullptr;
  });

  add_supervised(real, *report);
  scope.base_loss = report->base_loss;
  report->base_grad_norm = grad_norm(report->base_loss, real);
  add_terms(real, step.extras, updates, *report);
  report->total_grad_norm = grad_norm(report->total, real);
  if (!report->terms.empty()) {
    check_finite(report->total, kBadTotal, context_);
  }
  return Report(report);
}

void TermPipeline::add_supervised(const RealRows& real,
                                  ReportData& report) const {
  for (const WeightedTerm& term : std::span(terms_).first(supervised_count())) {
    const auto record = start(term);
    evaluate(term, real, *record);
    record->weighted = with_term({}, *record, term.weight);
    report.total = report.base_loss = report.base_loss.defined()
                                          ? report.base_loss + record->weighted
                                          : record->weighted;
    finish(record, report);
  }
}

void TermPipeline::add_terms(const RealRows& real, const Batch& extras,
                             bool updates, ReportData& report) const {
  const auto terms = std::span(terms_).subspan(report.terms.size());
  const bool has_supervised = terms.size() < terms_.size();

  // All updates come first: one may change weights that a term's graph uses.
  c10::SmallVector<std::shared_ptr<TermData>, 4> records(terms.size());
  for (size_t i = 0; i < terms.size(); ++i) {
    if (updates && terms[i].is_loss && terms[i].is_due()) {
      records[i] = start(terms[i]);
      update(terms[i], real, extras, *records[i]);
    }
  }

  for (size_t i = 0; i < terms.size(); ++i) {
    if (!terms[i].is_due()) {
      continue;
    }
    const auto record = records[i] ? records[i] : start(terms[i]);
    evaluate(terms[i], real, *record);
    report.total = with_term(report.total, *record, terms[i].weight);
    report.unsupervised_total =
        has_supervised
            ? with_term(report.unsupervised_total, *record, terms[i].weight)
            : report.total;
    finish(record, report);
  }
}

void TermPipeline::finish(const std::shared_ptr<TermData>& record,
                          ReportData& report) const {
  report.terms.emplace_back(record);
  if (listener_ != nullptr) {
    listener_->term_ended(report.terms.back());
  }
}

std::shared_ptr<TermData> TermPipeline::start(const WeightedTerm& term) const {
  auto record = std::make_shared<TermData>();
  record->label = term.instance.label();
  const auto& host = context_.data().host;
  record->weight = term.weight.at(host->step);
  if (is_recording() && !term.weight.is_constant()) {
    record->current_weight = [schedule = term.weight, host] {
      return schedule.at(host->step);
    };
  }
  if (listener_ != nullptr) {
    listener_->term_started(TermReport(record));
  }
  return record;
}

void TermPipeline::update(const WeightedTerm& term, const RealRows& real,
                          const Batch& extras, TermData& record) const {
  Batch data = real.data;
  for (const auto& [name, extra] : extras.fields()) {
    data.set(name, data[name].detach());
  }
  run_timed(term, record, [&] {
    record.term.metrics = term.instance.as<Loss>().update(
        data, real.output.defined() ? real.output.detach() : real.output,
        term.instance.context());
  });
}

void TermPipeline::evaluate(const WeightedTerm& term, const RealRows& real,
                            TermData& record) const {
  const auto compute = [&]() -> Term {
    const PluginInstance& instance = term.instance;
    const Context& context = instance.context();
    if (term.is_supervised) {
      const LossSum sum =
          instance.as<SupervisedLoss>().sum(real.data, real.output, context);
      record.count = sum.count;
      return {.value = sum.mean()};
    }
    return term.is_loss
               ? instance.as<Loss>().compute(real.data, real.output, context)
               : instance.as<Regularizer>().compute(real.data, real.output,
                                                    context);
  };

  run_timed(term, record, [&] {
    Term result = needing_output(real, compute);
    check_scalar(result.value, "its value");
    check_finite(result.value, kBadTerm, term.instance.context());

    record.term.value = as_scalar(result.value);
    auto& metrics = record.term.metrics;
    std::ranges::move(result.metrics, std::back_inserter(metrics));
    std::ranges::for_each(metrics, check_metric);
  });
  record.grad_norm = grad_norm(record.term.value, real);
}

void TermPipeline::run_timed(const WeightedTerm& term, TermData& record,
                             c10::function_ref<void()> action) const {
  const auto start = std::chrono::steady_clock::now();
  try {
    term.instance.call(action);
  } catch (const std::exception& error) {
    if (listener_ != nullptr) {
      listener_->term_failed(record.label, error);
    }
    throw;
  }
  record.seconds +=
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
          .count();
}

at::Tensor TermPipeline::grad_norm(const at::Tensor& value,
                                   const RealRows& real) const {
  if (!options_.track_grad_norms || !value.defined()) {
    return {};
  }
  if (!real.output.defined()) {
    throw Error("track_grad_norms needs Step::output, which is not set");
  }
  return at::linalg_vector_norm(
      real.gradient(value, real.output, /*differentiable=*/false));
}

void TermPipeline::sit_out() const {
  for (const auto& term : terms_) {
    if (term.is_loss && term.is_due()) {
      const auto& instance = term.instance;
      instance.call([&] { instance.as<Loss>().sit_out(instance.context()); });
    }
  }
}

void TermPipeline::save(StateDict& state) const {
  for (const auto& term : terms_) {
    term.instance.save(state);
  }
}

void TermPipeline::save_regularizers(StateDict& state) const {
  for (const auto& term : terms_) {
    if (!term.is_loss) {
      term.instance.save(state);
    }
  }
}

void TermPipeline::load(const StateDict& state) const {
  for (const auto& term : terms_) {
    term.instance.load(state);
  }
}

}  // namespace levin::detail
