#include <algorithm>
#include <utility>

#include <ATen/MemoryOverlap.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/optim/parameter_group.h>
#include <levin/optim/resized_rows.h>

namespace levin::detail {
namespace {

bool state_fits(const TrainedParameter& member) {
  return member.state.is_empty() || member.value.sizes().equals(member.shape);
}

void check_can_update(const TrainedParameter& member) {
  const at::Tensor& gradient = member.value.grad();
  if (!gradient.defined()) {
    return;
  }
  if (gradient.sizes() != member.value.sizes()) {
    throw Error(fmt::format(
        "\"{}\" is {}, but its gradient is {}. Resize a parameter only "
        "between two optimizer steps, and drop its gradient then",
        member.name, describe(member.value), describe(gradient)));
  }
  if (at::has_internal_overlap(member.value) == at::MemOverlap::Yes) {
    throw Error(fmt::format(
        "\"{}\" is an expanded tensor, whose elements cannot be updated one by "
        "one. Give set_data a clone() of it",
        member.name));
  }
}

/// The option that a scheduler cycles, chosen as PyTorch does, or nothing.
std::string_view momentum_option(const Options& options) {
  if (options["betas"].type() == Options::Type::kList) {
    return "betas[0]";
  }
  return options.contains("momentum") ? "momentum" : "";
}

bool is_alike(const at::Tensor& one, const at::Tensor& other) {
  return one.sizes() == other.sizes() && one.dtype() == other.dtype() &&
         one.device() == other.device();
}

}  // namespace

ParameterGroup::ParameterGroup(Maker maker,
                               const OptimizerConfig::Settings& settings,
                               const NamedTensors& parameters)
    : lr(settings.lr),
      maker_(std::move(maker)),
      options_(settings.options.merged({})) {
  remake_rule({});
  for (const auto& item : only_defined(parameters)) {
    members.push_back({.name = item.key(), .value = item.value()});
  }
}

void ParameterGroup::remake_rule(const StateDict& state) {
  const auto rule = make_rule(maker_, options_.merged({}));
  if (momentum_) {
    rule->set_momentum(*momentum_);
  }
  if (!state.empty()) {
    maker_.call([&] { rule->load(state); });
  }
  rule_ = rule;
}

StateDict ParameterGroup::rule_state() const {
  StateDict state;
  maker_.call([&] { rule_->save(state); });
  return state;
}

bool ParameterGroup::set_momentum(double momentum) {
  const auto before = std::exchange(momentum_, momentum);
  if (before == momentum) {
    return true;
  }
  if (!rule_->set_momentum(momentum)) {
    const std::string_view option = momentum_option(options_);
    if (option.empty()) {
      momentum_.reset();
      return false;
    }
    options_ = options_.with(option, fmt::format("{}", momentum));
    remake_rule(rule_state());
  }

  // A rule that had no momentum so far may need further state for it.
  for (TrainedParameter& member : members) {
    if (before.value_or(0) == 0 && !member.state.is_empty() &&
        state_fits(member)) {
      renew(member);
    }
  }
  return true;
}

void ParameterGroup::check_new_members() {
  const auto is_new = [](const TrainedParameter& member) {
    return !member.is_checked && (member.parameter().requires_grad() ||
                                  member.value.grad().defined());
  };
  if (std::ranges::none_of(members, is_new)) {
    return;
  }

  NamedTensors unseen;
  for (const TrainedParameter& member : members) {
    if (is_new(member)) {
      unseen.insert(member.name, member.parameter());
    }
  }
  maker_.call([&] { rule_->check(unseen); });
  for (TrainedParameter& member : members) {
    member.is_checked |= is_new(member);
  }
}

void ParameterGroup::follow_changes() {
  for (TrainedParameter& member : members) {
    check_can_update(member);
    if (!state_fits(member)) {
      notice(fmt::format("\"{}\" is now {}, so its optimizer state starts over",
                         member.name, describe(member.value)));
      member.state.clear();
      member.is_checked = false;
    } else if (!member.state.is_empty() &&
               (member.value.scalar_type() != member.type ||
                member.value.device() != member.device)) {
      renew(member);
    }
  }
  check_new_members();
}

NamedTensors ParameterGroup::initial_state(const at::Tensor& parameter) const {
  const c10::NoGradGuard no_grad;
  const bool as_real = parameter.is_complex() && rule_->is_elementwise();
  const at::Tensor shown =
      as_real ? at::view_as_real(parameter.resolve_conj()) : parameter;

  NamedTensors state = maker_.call([&] { return rule_->initial_state(shown); });
  for (auto& item : state) {
    if (!item->defined()) {
      throw Error(fmt::format("{}: its initial state \"{}\" is undefined",
                              maker_.title, item.key()));
    }
    // It is kept and saved as complex, as in PyTorch.
    if (as_real && item->sizes() == shown.sizes() &&
        item->is_floating_point()) {
      item.value() = at::view_as_complex(item->contiguous());
    }
  }
  return state;
}

void ParameterGroup::start(TrainedParameter& member) const {
  member.state = initial_state(member.value);
  member.shape = member.value.sizes();
  member.type = member.value.scalar_type();
  member.device = member.value.device();
}

void ParameterGroup::renew(TrainedParameter& member) const {
  const c10::NoGradGuard no_grad;
  const NamedTensors before = member.state;
  start(member);
  for (const auto& item : member.state) {
    if (const at::Tensor* old = before.find(item.key())) {
      item->copy_(*old);
    }
  }
}

void ParameterGroup::resize(const at::Tensor& parameter,
                            const at::Tensor& from) {
  const auto member = std::ranges::find_if(members, [&](const auto& one) {
    return one.parameter().is_same(parameter);
  });
  if (member == members.end()) {
    return;
  }

  // Nothing says how a rule's own tensors depend on the parameters' rows.
  const StateDict own = rule_state();
  if (std::ranges::any_of(own.names(), [&](const std::string& name) {
        return own.tensor(name).dim() > 0;
      })) {
    remake_rule({});
  }
  if (member->state.is_empty()) {
    return;
  }

  const c10::NoGradGuard no_grad;
  const NamedTensors before = member->state;
  const int64_t old_rows = member->shape.empty() ? -1 : member->shape[0];
  start(*member);
  for (auto& item : member->state) {
    const at::Tensor* old = before.find(item.key());
    if (old == nullptr) {
      continue;
    }
    if (has_same_rows(*old, item.value()) && old->size(0) == old_rows &&
        item->size(0) == from.numel()) {
      item.value() = resized_rows(*old, from, item.value());
    } else if (old->sizes() == item->sizes()) {
      item->copy_(*old);
    }
  }
}

void ParameterGroup::save_members(StateDict& state) const {
  for (const TrainedParameter& member : members) {
    for (const auto& item : member.state) {
      if (state_fits(member)) {
        state.set(member.name + "/" + item.key(), item.value());
      }
    }
  }
}

void ParameterGroup::load(const StateDict& state, const StateDict& of_rule,
                          Ownership ownership) {
  remake_rule(of_rule);
  for (TrainedParameter& member : members) {
    member.state.clear();
    if (state.under(member.name + "/").empty()) {
      continue;
    }

    start(member);
    for (auto& item : member.state) {
      const std::string name = member.name + "/" + item.key();
      if (!state.contains(name)) {
        continue;  // an option has been switched on since
      }
      const at::Tensor& saved = state.tensor(name);
      if (ownership == Ownership::kTake && saved.dim() > 0 &&
          is_alike(saved, item.value())) {
        item.value() = saved;
      } else {
        state.copy_to(name, item.value());
      }
    }
  }
}

}  // namespace levin::detail
