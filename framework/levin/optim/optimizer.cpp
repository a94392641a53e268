#include <fmt/format.h>

#include <levin/compile/host_calls.h>
#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/optim/optimizer.h>
#include <levin/optim/optimizer_config.h>
#include <levin/optim/optimizer_parts.h>
#include <levin/optim/parameter_group.h>
#include <levin/support/deferred_tensor.h>

namespace levin {
namespace {

void check_group(const Optimizer& optimizer, size_t group) {
  if (group >= optimizer.group_count()) {
    throw Error(
        fmt::format("the optimizer has no parameter group {}: it has {}", group,
                    optimizer.group_count()));
  }
}

/// Makes a change that a replay of the step must make too.
template <typename Change, typename... Numbers>
void change(std::string_view name,
            const std::shared_ptr<detail::OptimizerParts>& parts, Change make,
            Numbers... numbers) {
  detail::on_host(
      {name, detail::Timing::kInPlace, parts.get()},
      [parts, make](auto... given) { make(*parts, given...); }, numbers...);
}

}  // namespace

detail::OptimizerParts::OptimizerParts(std::unique_ptr<Algorithm> algorithm)
    : algorithm(std::move(algorithm)),
      parameters(this->algorithm->parameters()) {
  for (size_t group = 0; group < this->algorithm->group_count(); ++group) {
    initial_lrs.push_back(this->algorithm->lr(group));
  }
  base_lrs = initial_lrs;
}

detail::OptimizerParts::OptimizerParts(const OptimizerConfig& config,
                                       const NamedTensors& parameters)
    : OptimizerParts(make_algorithm(make_groups(config, parameters))) {
  // The parameters that no group matches are the first group, if there are any.
  size_t group = initial_lrs.size() - config.groups.size();
  for (const auto& entry : config.groups) {
    if (entry.lr_scheduler) {
      (scheduler ? *scheduler : scheduler.emplace())
          .of_group.emplace(group, Scheduler(*entry.lr_scheduler, *algorithm,
                                             {group}, base_lrs));
    }
    ++group;
  }
}

void detail::OptimizerParts::exclude(const NamedTensors& unwanted) {
  algorithm->exclude(unwanted);
  parameters = algorithm->parameters();
}

void detail::OptimizerParts::set_scheduler(SchedulerConfig config) {
  std::vector<size_t> groups;
  for (size_t group = 0; group < initial_lrs.size(); ++group) {
    if (!scheduler || !scheduler->of_group.contains(group)) {
      groups.push_back(group);
    }
  }
  if (groups.empty()) {
    config.place.fail("would be ignored, since every group has its own");
  }

  Scheduler shared(std::move(config), *algorithm, groups, base_lrs);
  if (fit_length) {
    shared.plan(*fit_length);
  }
  (scheduler ? *scheduler : scheduler.emplace()).shared = std::move(shared);
}

bool detail::OptimizerParts::has_unscheduled_group() const {
  return !scheduler || (!scheduler->shared &&
                        scheduler->of_group.size() < initial_lrs.size());
}

void detail::OptimizerParts::plan(const FitLength& length) {
  fit_length = length;
  if (scheduler) {
    scheduler->for_each([&](Scheduler& one) { one.plan(length); });
  }
}

void detail::OptimizerParts::save(StateDict& state) const {
  for (size_t group = 0; group < initial_lrs.size(); ++group) {
    state.set_number(fmt::format("groups/{}/lr", group), algorithm->lr(group));
    state.set_number(fmt::format("groups/{}/initial_lr", group),
                     initial_lrs[group]);
  }

  StateDict by_parameter;
  algorithm->save(by_parameter);
  state.insert("state/", by_parameter);

  if (scheduler) {
    StateDict schedule;
    scheduler->save(schedule);
    state.insert("scheduler/", schedule);
  }
}

void detail::OptimizerParts::load(const StateDict& state, Ownership ownership) {
  algorithm->load(state.under("state/"), ownership);

  // A rate that was changed in the config wins over the saved one. It is then
  // reduced by the same factor as plateaus and callbacks had reduced the old.
  for (size_t group = 0; group < initial_lrs.size(); ++group) {
    const double saved = state.number(fmt::format("groups/{}/lr", group));
    const double initial =
        state.number(fmt::format("groups/{}/initial_lr", group));
    const double configured = initial_lrs[group];
    double rate = saved;
    if (configured != initial) {
      rate = initial == 0 ? configured : configured * (saved / initial);
    }
    algorithm->set_lr(group, rate);
  }

  if (scheduler) {
    scheduler->load(state.under("scheduler/"));
  }
}

NamedTensors detail::parameters_in(std::span<const Optimizer> optimizers) {
  NamedTensors all;
  for (const Optimizer& optimizer : optimizers) {
    for (const auto& parameter : optimizer.parameters()) {
      // Optimizers of different submodules may use the same names.
      const std::string& name = parameter.key();
      all.insert(
          all.contains(name) ? fmt::format("{} #{}", name, all.size()) : name,
          parameter.value());
    }
  }
  return without_repeats(all);
}

Optimizer::Optimizer(std::shared_ptr<detail::OptimizerParts> parts)
    : parts_(std::move(parts)) {}

Optimizer::Optimizer(std::shared_ptr<torch::optim::Optimizer> optimizer,
                     const NamedTensors& names)
    : parts_(std::make_shared<detail::OptimizerParts>(
          detail::adapt_torch_optimizer(std::move(optimizer), names))) {}

void Optimizer::step(const std::function<at::Tensor()>& closure) {
  if (parts_->managed_step && !parts_->is_in_managed_step) {
    parts_->managed_step(closure);
  } else if (closure) {
    detail::refuse_to_compile(detail::kUsesClosure);
    parts_->algorithm->step(closure);
  } else {
    change("Optimizer::step", parts_,
           [](detail::OptimizerParts& parts) { parts.algorithm->step({}); });
  }
}

void Optimizer::zero_grad() {
  for (const auto& parameter : parts_->parameters) {
    parameter->mutable_grad().reset();
  }
}

std::string Optimizer::name() const {
  return parts_->algorithm->name();
}

const NamedTensors& Optimizer::parameters() const {
  return parts_->parameters;
}

size_t Optimizer::group_count() const {
  return parts_->initial_lrs.size();
}

double Optimizer::lr(size_t group) const {
  check_group(*this, group);
  if (detail::follows_host_call()) {
    detail::refuse_to_compile("asks for a learning rate after an update");
  }
  return detail::depending_on("a learning rate", [parts = parts_, group] {
    return parts->algorithm->lr(group);
  });
}

void Optimizer::set_lr(double lr, size_t group) {
  check_group(*this, group);
  if (!std::isfinite(lr)) {
    throw Error(
        fmt::format("set_lr: the rate is {}, expected a finite number", lr));
  }
  const auto set = [group](detail::OptimizerParts& parts, double rate) {
    parts.algorithm->set_lr(group, rate);
    if (!parts.scheduler || !parts.scheduler->steers(group)) {
      parts.base_lrs[group] = rate;
    }
  };
  change("Optimizer::set_lr", parts_, set, lr);
}

void Optimizer::step_lr_scheduler(std::optional<double> monitored) {
  if (!parts_->scheduler) {
    throw Error("step_lr_scheduler: this optimizer has no scheduler");
  }
  const auto step = [monitored](detail::OptimizerParts& parts,
                                double /*to compare recordings*/) {
    if (parts.scheduler) {
      parts.scheduler->for_each(
          [&](detail::Scheduler& one) { one.step(monitored); });
    }
  };
  change("Optimizer::step_lr_scheduler", parts_, step, monitored.value_or(0));
}

void Optimizer::save(StateDict& state) const {
  detail::refuse_to_compile("saves an optimizer");
  StateDict own;
  parts_->save(own);
  for (const std::string& name : own.names()) {
    state.set(name, detail::with_values(own.tensor(name)));
  }
}

void Optimizer::load(const StateDict& state) {
  detail::refuse_to_compile("loads an optimizer");
  parts_->load(state, detail::Ownership::kCopy);
}

detail::OptimizerParts& Optimizer::parts() const {
  return *parts_;
}

}  // namespace levin
