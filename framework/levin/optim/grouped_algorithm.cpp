// Applies an update rule to parameter groups, and saves and loads its state.
#include <algorithm>

#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/pattern.h>
#include <levin/core/tensors.h>
#include <levin/optim/algorithm.h>
#include <levin/optim/optimizer_config.h>
#include <levin/optim/resized_rows.h>
#include <levin/support/threads.h>

namespace levin::detail {
namespace {

struct ParameterGroup {
  std::unique_ptr<UpdateRule> rule;
  std::vector<TrainedParameter> members;
};

bool is_small(const TrainedParameter& parameter) {
  return parameter.value.is_cpu() && parameter.value.numel() < kFewElements;
}

bool has_state(const TrainedParameter& parameter) {
  return std::ranges::any_of(
      parameter.state, [](const auto& tensor) { return tensor.defined(); });
}

/// Sorts the parameters that have a gradient into the lists that
/// UpdateRule::update takes. Small ones get a list of their own, because a
/// kernel would wake every thread for each of them.
std::vector<std::vector<TrainedParameter*>> split_into_calls(
    ParameterGroup& group) {
  std::vector<std::vector<TrainedParameter*>> calls;
  for (TrainedParameter& parameter : group.members) {
    if (!parameter.value.grad().defined()) {
      continue;
    }
    const auto call = std::ranges::find_if(calls, [&](const auto& members) {
      const TrainedParameter& other = *members.front();
      return other.value.dtype() == parameter.value.dtype() &&
             other.value.device() == parameter.value.device() &&
             is_small(other) == is_small(parameter) &&
             has_state(other) == has_state(parameter);
    });
    (call == calls.end() ? calls.emplace_back() : *call).push_back(&parameter);
  }
  return calls;
}

class GroupedAlgorithm final : public Algorithm {
 public:
  GroupedAlgorithm(const OptimizerConfig& config,
                   const NamedTensors& parameters)
      : kind_(*config.kind), state_names_(config.rule->state_names()) {
    // A parameter belongs to the first group whose pattern matches it.
    NamedTensors rest = without_repeats(parameters);
    for (const auto& group : config.groups) {
      const auto others =
          without(rest, select_by_name(parameters, group.patterns));
      if (others.size() == rest.size()) {
        group.patterns.fail("earlier groups have taken all that this matches");
      }
      groups_.push_back(make_group(without(rest, others), *group.rule));
      rest = others;
    }
    if (!rest.is_empty() || groups_.empty()) {
      groups_.insert(groups_.begin(), make_group(rest, *config.rule));
    }
  }

  std::string name() const override { return std::string(kind_.name); }
  std::string class_name() const override {
    return std::string(kind_.class_name);
  }

  NamedTensors parameters() const override {
    NamedTensors parameters;
    for (const auto& group : groups_) {
      for (const auto& member : group.members) {
        parameters.insert(member.name, member.value);
      }
    }
    return parameters;
  }

  void exclude(const NamedTensors& unwanted) override {
    const auto kept = without(parameters(), unwanted);
    for (auto& group : groups_) {
      std::erase_if(group.members, [&](const TrainedParameter& member) {
        return !kept.contains(member.name);
      });
    }
  }

  void resize(const at::Tensor& parameter, const at::Tensor& from) override {
    const c10::NoGradGuard no_grad;
    for (auto& group : groups_) {
      for (TrainedParameter& member : group.members) {
        for (at::Tensor& state : member.state) {
          if (member.value.is_same(parameter) && state.defined() &&
              has_same_rows(state, parameter)) {
            state = resized_rows(state, from, at::zeros_like(parameter));
          }
        }
      }
    }
  }

  void step(const Closure& closure) override {
    if (closure) {
      closure();
    }
    update(std::nullopt);
  }

  void step_unless(const at::Tensor& skip) override {
    const auto is_beside_flag = [&](const ParameterGroup& group) {
      return std::ranges::all_of(group.members, [&](const auto& member) {
        return member.value.device() == skip.device();
      });
    };
    if (!skip.is_cpu() && std::ranges::all_of(groups_, is_beside_flag)) {
      update(skip);
    } else {
      Algorithm::step_unless(skip);
    }
  }

  size_t group_count() const override { return groups_.size(); }
  double lr(size_t group) const override { return groups_[group].rule->lr; }
  void set_lr(size_t group, double lr) override {
    groups_[group].rule->lr = lr;
  }

  bool set_momentum(size_t group, double momentum) override {
    return groups_[group].rule->set_momentum(momentum);
  }

  void save(StateDict& state) const override {
    for (const auto& group : groups_) {
      for (const auto& member : group.members) {
        for (size_t i = 0; i < state_names_.size(); ++i) {
          if (member.state[i].defined() && state_fits(member)) {
            state.set(member.name + "/" + state_names_[i], member.state[i]);
          }
        }
      }
    }
  }

  void load(const StateDict& state, Ownership ownership) override {
    for (auto& group : groups_) {
      for (auto& member : group.members) {
        for (size_t i = 0; i < state_names_.size(); ++i) {
          member.state[i] = loaded(state, member, state_names_[i], ownership);
        }
      }
    }
  }

 private:
  void update(const std::optional<at::Tensor>& skip) {
    const c10::NoGradGuard no_grad;
    for (auto& group : groups_) {
      for (TrainedParameter& member : group.members) {
        follow_resize(member);
      }
    }

    for (auto& group : groups_) {
      for (const auto& members : split_into_calls(group)) {
        const OneThreadGuard one_thread(is_small(*members.front()));
        group.rule->update(members, skip);
      }
    }
  }

  bool state_fits(const TrainedParameter& parameter) const {
    for (size_t i = 0; i < state_names_.size(); ++i) {
      if (parameter.state[i].defined() &&
          parameter.state[i].sizes() != parameter.value.sizes() &&
          state_names_[i] != "step") {
        return false;
      }
    }
    return true;
  }

  /// The program may have given the parameter another shape, with set_data().
  void follow_resize(TrainedParameter& parameter) const {
    const at::Tensor& gradient = parameter.value.grad();
    if (gradient.defined() && gradient.sizes() != parameter.value.sizes()) {
      throw Error(fmt::format(
          "\"{}\" is {}, but its gradient is {}. Resize a parameter only "
          "between two optimizer steps, and drop its gradient then",
          parameter.name, describe(parameter.value), describe(gradient)));
    }
    if (gradient.defined() &&
        at::has_internal_overlap(parameter.value) == at::MemOverlap::Yes) {
      throw Error(
          fmt::format("\"{}\" is an expanded tensor, whose elements cannot be "
                      "updated one by "
                      "one. Give set_data a clone() of it",
                      parameter.name));
    }
    if (!state_fits(parameter)) {
      notice(fmt::format("\"{}\" is now {}, so its optimizer state starts over",
                         parameter.name, describe(parameter.value)));
      std::ranges::fill(parameter.state, at::Tensor());
    }
  }

  ParameterGroup make_group(const NamedTensors& parameters,
                            const UpdateRule& rule) const {
    ParameterGroup group{.rule = kind_.make(&rule), .members = {}};
    for (const auto& item : only_defined(parameters)) {
      group.members.push_back(
          {.name = item.key(),
           .value = item.value(),
           .state = std::vector<at::Tensor>(state_names_.size())});
    }
    return group;
  }

  /// Undefined if the parameter had no such state yet.
  static at::Tensor loaded(const StateDict& state,
                           const TrainedParameter& parameter,
                           const std::string& key, Ownership ownership) {
    const auto name = parameter.name + "/" + key;
    if (!state.contains(name)) {
      return {};
    }
    const at::Tensor& saved = state.tensor(name);
    if (ownership == Ownership::kTake && key != "step" &&
        saved.sizes() == parameter.value.sizes() &&
        saved.dtype() == parameter.value.dtype() &&
        saved.device() == parameter.value.device()) {
      return saved;
    }

    at::Tensor tensor =
        key == "step"
            ? at::zeros({}, parameter.value.options().dtype(at::kFloat))
            : at::empty_like(parameter.value);
    state.copy_to(name, tensor);
    return tensor;
  }

  const UpdateRuleKind& kind_;
  std::vector<std::string> state_names_;
  std::vector<ParameterGroup> groups_;
};

}  // namespace

std::unique_ptr<Algorithm> make_algorithm(const OptimizerConfig& config,
                                          const NamedTensors& parameters) {
  return std::make_unique<GroupedAlgorithm>(config, parameters);
}

}  // namespace levin::detail
