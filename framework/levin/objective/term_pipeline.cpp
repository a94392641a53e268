#include <chrono>
#include <cmath>

#include <ATen/ops/linalg_vector_norm.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <levin/core/tensors.h>
#include <levin/loader/plugin_instance.h>
#include <levin/objective/report_data.h>
#include <levin/objective/term_listener.h>
#include <levin/objective/weight_schedule.h>
#include <levin/operators.h>
#include <levin/plugin/context_data.h>
#include <levin/plugin/objective.h>

namespace levin {
namespace detail {

struct WeightedTerm {
  WeightedTerm(PluginKind kind, const Options& spec, const Context& context)
      : is_loss(kind == PluginKind::kLoss),
        weight(spec),
        period(spec.get<int64_t>("every_n_steps", 1, Range::at_least(1))),
        instance(kind, spec, context) {
    spec.reject_unknown_keys();
  }

  bool is_due() const { return instance.context().global_step() % period == 0; }

  bool is_loss;
  WeightSchedule weight;
  int64_t period;
  PluginInstance instance;
};

}  // namespace detail

namespace {

using detail::TermData;
using detail::WeightedTerm;

void check_scalar(const at::Tensor& value, std::string_view what) {
  if (!value.defined() || value.numel() != 1) {
    throw Error(fmt::format("{} is {}, expected a scalar", what,
                            detail::describe(value)));
  }
}

void check_finite(const at::Tensor& value, std::string_view what) {
  if (const double number = detail::value_of(value); !std::isfinite(number)) {
    throw Error(fmt::format(
        "{} is {}. The parameters have not been changed by it", what, number));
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

}  // namespace

struct Objective::Data {
  Context context;
  ObjectiveOptions options;
  std::vector<WeightedTerm> terms{};  // the losses come first
  detail::TermListener* listener = nullptr;

  bool checks_finite() const { return context.data().host->checks_finite; }

  /// Runs some of a term's code, times it, and reports what it throws.
  template <typename Action>
  void run(const WeightedTerm& term, TermData& record,
           const Action& action) const {
    const auto start = std::chrono::steady_clock::now();
    try {
      term.instance.call(action);
    } catch (const std::exception& error) {
      if (listener != nullptr) {
        listener->term_failed(record.label, error);
      }
      throw;
    }
    record.seconds +=
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
            .count();
  }

  std::shared_ptr<TermData> start(const WeightedTerm& term) const {
    auto record = std::make_shared<TermData>();
    record->label = term.instance.label();
    record->weight = term.weight.at(context.global_step());
    if (listener != nullptr) {
      listener->term_started(record->label, record->weight);
    }
    return record;
  }

  void update(const WeightedTerm& term, const detail::RealRows& real,
              const Batch& extras, TermData& record) const {
    Batch data = real.data;
    for (const auto& [name, extra] : extras.fields()) {
      data.set(name, data[name].detach());
    }
    run(term, record, [&] {
      record.term.metrics = term.instance.as<Loss>().update(
          data, real.output.defined() ? real.output.detach() : real.output,
          term.instance.context());
    });
  }

  void evaluate(const WeightedTerm& term, const detail::RealRows& real,
                TermData& record) const {
    run(term, record, [&] {
      const auto& instance = term.instance;
      Term result = call_compute(term, real, instance.context());
      check_scalar(result.value, "its value");
      if (checks_finite()) {
        check_finite(result.value, "its value");
      }

      record.term.value = as_scalar(result.value);
      auto& metrics = record.term.metrics;
      std::ranges::move(result.metrics, std::back_inserter(metrics));
      std::ranges::for_each(metrics, check_metric);
    });
    record.grad_norm = grad_norm(record.term.value, real.output);
  }

  static Term call_compute(const WeightedTerm& term,
                           const detail::RealRows& real,
                           const Context& context) {
    try {
      return term.is_loss ? term.instance.as<Loss>().compute(
                                real.data, real.output, context)
                          : term.instance.as<Regularizer>().compute(
                                real.data, real.output, context);
    } catch (const c10::Error& error) {
      if (real.output.defined()) {
        throw;
      }
      throw Error(fmt::format("the step has no output; set Step::output. ({})",
                              message_of(error)));
    }
  }

  at::Tensor grad_norm(const at::Tensor& value,
                       const at::Tensor& output) const {
    if (!options.track_grad_norms || !value.defined()) {
      return {};
    }
    if (!output.defined()) {
      throw Error("track_grad_norms needs Step::output, which is not set");
    }
    return at::linalg_vector_norm(detail::gradient_in(
        *context.data().scope, value, output, /*differentiable=*/false));
  }

  void add_terms(const detail::RealRows& real, const Batch& extras,
                 detail::ReportData& report) const {
    // All updates come first: one may change weights that a term's graph uses.
    c10::SmallVector<std::shared_ptr<TermData>, 4> records(terms.size());
    for (size_t i = 0; i < terms.size(); ++i) {
      if (terms[i].is_loss && terms[i].is_due()) {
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

      const at::Tensor& value = record->term.value;
      report.total = report.total.defined()
                         ? report.total.add(value, record->weight)
                         : value * record->weight;
      report.terms.emplace_back(record);
      if (listener != nullptr) {
        listener->term_ended(report.terms.back());
      }
    }
  }
};

Objective::Objective(const Options& config, const Context& context,
                     const ObjectiveOptions& options)
    : data_(std::make_unique<Data>(
          Data{.context = context, .options = options})) {
  auto specs = config["losses"].items();
  const size_t loss_count = specs.size();
  std::ranges::copy(config["regularizers"].items(), std::back_inserter(specs));
  detail::check_labels(specs);

  for (size_t i = 0; i < specs.size(); ++i) {
    data_->terms.emplace_back(
        i < loss_count ? PluginKind::kLoss : PluginKind::kRegularizer, specs[i],
        context);
  }
}

Objective::Objective(Objective&& other) noexcept = default;
Objective& Objective::operator=(Objective&& other) noexcept = default;
Objective::~Objective() = default;

bool Objective::empty() const {
  return data_->terms.empty();
}

void Objective::prepare(Batch& batch) {
  for (const auto& term : data_->terms) {
    if (term.is_due()) {
      term.instance.call([&] {
        term.is_loss ? term.instance.as<Loss>().prepare(batch)
                     : term.instance.as<Regularizer>().prepare(batch);
      });
    }
  }
}

Report Objective::compute(const Batch& batch, const Step& step) {
  const double weight = detail::checked_weight(step, batch);
  auto report = std::make_shared<detail::ReportData>();
  if (step.loss.defined()) {
    if (!step.loss.is_floating_point()) {
      throw Error(
          fmt::format("Step::loss is {}, expected a floating-point scalar",
                      detail::describe(step.loss)));
    }
    if (data_->checks_finite() && !std::isfinite(detail::value_of(step.loss))) {
      check_finite(step.loss, fmt::format("the loss at step {}",
                                          data_->context.global_step()));
    }
    report->total = report->base_loss = as_scalar(step.loss);
  }
  if (empty() && !data_->options.track_grad_norms) {
    return Report(report);
  }

  const auto real = detail::real_rows(batch, step);
  auto& scope = *data_->context.data().scope;
  scope.base_loss = report->base_loss;
  scope.weight = weight;
  scope.selections = real.selections;
  const auto let_go_of_the_graph = c10::make_scope_exit([&] {
    scope.base_loss.reset();
    scope.selections.clear();
  });

  report->base_grad_norm = data_->grad_norm(report->base_loss, real.output);
  data_->add_terms(real, step.extras, *report);
  report->total_grad_norm = data_->grad_norm(report->total, real.output);
  if (!report->terms.empty() && data_->checks_finite() &&
      !std::isfinite(detail::value_of(report->total))) {
    check_finite(report->total, fmt::format("the weighted total at step {}",
                                            data_->context.global_step()));
  }
  return Report(report);
}

void Objective::sit_out() {
  for (const auto& term : data_->terms) {
    if (term.is_loss && term.is_due()) {
      const auto& instance = term.instance;
      instance.call([&] { instance.as<Loss>().sit_out(instance.context()); });
    }
  }
}

void Objective::save(StateDict& state) const {
  for (const auto& term : data_->terms) {
    term.instance.save(state);
  }
}

void Objective::save_regularizers(StateDict& state) const {
  for (const auto& term : data_->terms) {
    if (!term.is_loss) {
      term.instance.save(state);
    }
  }
}

void Objective::load(const StateDict& state) {
  for (const auto& term : data_->terms) {
    term.instance.load(state);
  }
}

void Objective::set_listener(detail::TermListener* listener) {
  data_->listener = listener;
}

}  // namespace levin
