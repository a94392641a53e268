// Applies an update rule to parameter groups.
#include <algorithm>

#include <c10/core/GradMode.h>
#include <c10/util/Type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/error.h>
#include <levin/core/pattern.h>
#include <levin/core/tensors.h>
#include <levin/optim/optimizer_shards.h>
#include <levin/optim/update_call.h>
#include <levin/support/threads.h>

namespace levin::detail {
namespace {

/// A rule that is not fused makes temporaries for all tensors of a call, and
/// they may be backed up too. So a call takes no more once it has this many
/// elements.
constexpr int64_t kFullCall = int64_t{1} << 22;

struct MemberList {
  std::vector<TrainedParameter*> members;
  int64_t elements = 0;
};

bool is_small(const TrainedParameter* parameter) {
  return parameter->value.is_cpu() && parameter->value.numel() < kFewElements;
}

/// Small parameters get a call of their own, because a kernel would wake every
/// thread for each of them.
bool can_share_call(const TrainedParameter* one,
                    const TrainedParameter* other) {
  return one->value.dtype() == other->value.dtype() &&
         one->value.device() == other->value.device() &&
         is_small(one) == is_small(other) &&
         one->state.is_empty() == other->state.is_empty();
}

/// Sorts the parameters that are to be updated into the rule's calls.
std::vector<MemberList> split_into_calls(ParameterGroup& group) {
  const UpdateRule& rule = group.rule();
  const bool takes_all = !rule.is_elementwise() || rule.needs_closure();
  const bool takes_any_amount = rule.handles_skip();

  std::vector<MemberList> calls;
  for (TrainedParameter& member : group.members) {
    if (!member.value.grad().defined() &&
        !(rule.needs_closure() && member.value.requires_grad())) {
      continue;
    }
    const auto found = std::ranges::find_if(calls, [&](const MemberList& call) {
      return takes_all || (can_share_call(call.members.front(), &member) &&
                           (takes_any_amount || call.elements < kFullCall));
    });
    MemberList& call = found == calls.end() ? calls.emplace_back() : *found;
    call.members.push_back(&member);
    call.elements += member.value.numel();
  }
  return calls;
}

/// Whether a step can be skipped without waiting for the flag. An elementwise
/// rule can be undone, unless it has state that Levin does not keep. Other
/// rules, such as those that invert a matrix, may fail on a bad gradient.
bool can_skip_on_device(const ParameterGroup& group, at::Device device) {
  const UpdateRule& rule = group.rule();
  return !rule.needs_closure() &&
         (rule.handles_skip() ||
          (rule.is_elementwise() && group.rule_state().empty())) &&
         std::ranges::all_of(group.members, [&](const auto& member) {
           return member.value.device() == device;
         });
}

/// No parameter's name starts with a dot.
std::string rule_prefix(size_t group) {
  return fmt::format(".groups/{}/", group);
}

class GroupedAlgorithm final : public Algorithm {
 public:
  explicit GroupedAlgorithm(std::vector<ParameterGroup> groups)
      : groups_(std::move(groups)) {}

  /// The groups of a joined list have several names, as in "muon + adamw".
  std::string name() const override {
    std::vector<std::string> names;
    for (const ParameterGroup& group : groups_) {
      if (names.empty() || names.back() != group.maker().name) {
        names.push_back(group.maker().name);
      }
    }
    return fmt::format("{}", fmt::join(names, " + "));
  }

  std::string class_name() const override {
    const UpdateRule& rule = groups_.front().rule();
    std::string type = c10::demangle(typeid(rule).name());
    type = type.substr(0, type.find('<'));
    return type.substr(type.rfind(':') + 1);
  }

  NamedTensors parameters() const override {
    NamedTensors parameters;
    for (const auto& group : groups_) {
      for (const auto& member : group.members) {
        parameters.insert(member.name, member.parameter());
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

  void check_parameters() override {
    for (auto& group : groups_) {
      group.check_new_members();
    }
  }

  void resize(const at::Tensor& parameter, const at::Tensor& from) override {
    const auto resize_whole = [&] {
      for (auto& group : groups_) {
        group.resize(parameter, from);
      }
    };
    shards_ ? shards_->around_resize(parameter, resize_whole) : resize_whole();
  }

  void step(const Closure& closure) override {
    if (closure) {
      const c10::AutoGradMode with_gradients(true);
      update({.closure = closure, .loss = closure()});
    } else if (needs_closure()) {
      throw Error(fmt::format(
          "{} evaluates the loss many times in a step. Give step() a closure "
          "that calls zero_grad, computes the loss, runs backward and returns "
          "the loss",
          name()));
    } else {
      update({});
    }
  }

  void step_unless(const at::Tensor& skip) override {
    if (!skip.is_cpu() && std::ranges::all_of(groups_, [&](const auto& group) {
          return can_skip_on_device(group, skip.device());
        })) {
      update({.skip = skip});
    } else {
      Algorithm::step_unless(skip);
    }
  }

  bool needs_closure() const override {
    return groups_.front().rule().needs_closure();
  }

  bool is_elementwise() const override {
    return std::ranges::all_of(groups_, [](const ParameterGroup& group) {
      return group.rule().is_elementwise();
    });
  }

  bool shard(const Group& ranks, int64_t bucket_bytes) override {
    // The module may have kept the optimizer from an earlier fit.
    return (shards_ ? *shards_ : shards_.emplace(ranks, bucket_bytes, groups_))
        .is_complete();
  }

  Group sharded_over() const override {
    return shards_ ? shards_->ranks() : Group();
  }

  Piece piece_of(const at::Tensor& parameter) const override {
    for (const auto& group : groups_) {
      for (const auto& member : group.members) {
        if (member.shard && !member.shard->owner &&
            member.shard->whole.is_same(parameter)) {
          return {.stand_in = member.value, .layout = member.shard->layout};
        }
      }
    }
    return {};
  }

  size_t group_count() const override { return groups_.size(); }
  double lr(size_t group) const override { return groups_[group].lr; }
  void set_lr(size_t group, double lr) override { groups_[group].lr = lr; }

  bool set_momentum(size_t group, double momentum) override {
    return groups_[group].set_momentum(momentum);
  }

  void save(StateDict& state) const override {
    for (size_t i = 0; i < groups_.size(); ++i) {
      groups_[i].save_members(state);
      state.insert(rule_prefix(i), groups_[i].rule_state());
    }
    if (shards_) {
      shards_->defer_whole_state(state);
    }
  }

  void load(const StateDict& state, Ownership ownership) override {
    // A piece would keep the memory of the whole alive.
    const StateDict own = shards_ ? shards_->own_part_of(state) : state;
    for (size_t i = 0; i < groups_.size(); ++i) {
      groups_[i].load(own, own.under(rule_prefix(i)),
                      shards_ ? Ownership::kCopy : ownership);
    }
  }

 private:
  void update(const StepInput& input) {
    const c10::NoGradGuard no_grad;
    const auto update_own = [&] { update_members(input); };
    shards_ ? shards_->around_update(update_own) : update_own();
  }

  void update_members(const StepInput& input) {
    for (auto& group : groups_) {
      group.follow_changes();
    }

    for (auto& group : groups_) {
      for (const MemberList& call : split_into_calls(group)) {
        // A closure runs the model, which may well need all threads.
        const OneThreadGuard one_thread(
            !needs_closure() && std::ranges::all_of(call.members, is_small));
        UpdateCall(group, call.members, input).run();
      }
    }
  }

  std::vector<ParameterGroup> groups_;
  std::optional<OptimizerShards> shards_;
};

}  // namespace

std::vector<ParameterGroup> make_groups(const OptimizerConfig& config,
                                        const NamedTensors& parameters) {
  std::vector<ParameterGroup> groups;
  NamedTensors rest = without_repeats(parameters);
  for (const auto& group : config.groups) {
    const auto others =
        without(rest, select_by_name(parameters, group.patterns));
    if (others.size() == rest.size()) {
      group.patterns.fail("earlier groups have taken all that this matches");
    }
    groups.emplace_back(config.maker, group.settings, without(rest, others));
    rest = others;
  }
  if (!rest.is_empty() || groups.empty()) {
    groups.emplace(groups.begin(), config.maker, config.settings, rest);
  }
  return groups;
}

std::unique_ptr<Algorithm> make_algorithm(std::vector<ParameterGroup> groups) {
  return std::make_unique<GroupedAlgorithm>(std::move(groups));
}

}  // namespace levin::detail
