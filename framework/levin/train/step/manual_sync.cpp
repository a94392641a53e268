#include <algorithm>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/distributed/collectives.h>
#include <levin/distributed/state_transfer.h>
#include <levin/optim/optimizer_parts.h>
#include <levin/train/step/manual_sync.h>

namespace levin::detail {

ManualSync::ManualSync(Group group, std::span<Optimizer> optimizers,
                       SyncOptions options)
    : group_(std::move(group)),
      optimizers_(optimizers),
      parameters_(parameters_in(optimizers)),
      sync_(group_, parameters_, std::move(options)) {}

void ManualSync::begin_batch(double samples) {
  weight_ = samples;
  is_averaged_ = false;
}

// Gradients from earlier passes are equal on all ranks, so averaging them again
// along with the new ones leaves them as they are.
void ManualSync::after_backward() {
  announce(kBackward);
  sync_.finish({.factor = weight_, .weight = weight_});
  is_averaged_ = true;
}

void ManualSync::before_step(const OptimizerStep& step) {
  announce(kFirstStep + (2 * static_cast<int64_t>(step.optimizer)) +
           (step.has_closure ? 1 : 0));
}

void ManualSync::finish(const GradientShare& /*share*/) {
  if (!std::exchange(is_averaged_, false)) {
    sync_.finish({.factor = weight_, .weight = weight_});
  }
}

std::optional<ManualSync::OptimizerStep> ManualSync::join() {
  int64_t action = announce(kDone);
  for (; action == kBackward; action = announce(kDone)) {
    sync_.finish({.factor = 0, .weight = 0});
    is_averaged_ = true;
  }
  if (action == kDone) {
    return std::nullopt;
  }
  return OptimizerStep{
      .optimizer = static_cast<size_t>((action - kFirstStep) / 2),
      .has_closure = (action - kFirstStep) % 2 == 1};
}

Closure ManualSync::with_join(const Closure& closure) {
  if (!closure) {
    return nullptr;
  }
  return [this, closure] {
    at::Tensor loss = closure();
    if (join()) {
      throw Error("another rank steps an optimizer inside a closure");
    }
    return loss;
  };
}

int64_t ManualSync::announce(int64_t action) {
  if (group_.size() == 1) {
    return action;
  }
  const auto all = group_.collectives()->all_gather(
      tensor_of_numbers({static_cast<double>(action), weight_}));
  const auto table = all.accessor<double, 2>();
  const auto current = all.select(1, 0).max().item<int64_t>();
  if (action != kDone && action != current) {
    throw Error(
        "the ranks call manual_backward and their optimizers in different "
        "orders. A rank may only leave out the rest of its training_step");
  }

  std::vector<int> leaders;
  for (int rank = 0; rank < group_.size(); ++rank) {
    if (table[rank][0] == static_cast<double>(current) && table[rank][1] > 0) {
      leaders.push_back(rank);
    }
  }
  weight_ = action == current ? weight_ : 0;
  if (current != kBackward && !leaders.empty() &&
      std::ssize(leaders) < group_.size()) {
    copy_state_from(leaders.front());
  }
  return current;
}

/// training_step may have clipped or cleared gradients, and changed learning
/// rates. The ranks that have joined cannot see that, so they get the results.
void ManualSync::copy_state_from(int leader) {
  StateDict own;
  for (size_t i = 0; i < optimizers_.size() && group_.rank() == leader; ++i) {
    for (size_t group = 0; group < optimizers_[i].group_count(); ++group) {
      own.set_number(fmt::format("{}/lr/{}", i, group),
                     optimizers_[i].lr(group));
    }
    if (const auto& scheduler = optimizers_[i].parts().scheduler) {
      StateDict schedule;
      scheduler->save(schedule);
      own.insert(fmt::format("{}/scheduler/", i), schedule);
    }
  }
  for (const auto& parameter : parameters_) {
    if (group_.rank() == leader && parameter->grad().defined()) {
      own.set("gradients/" + parameter.key(), parameter->grad().to_dense());
    }
  }

  const StateDict state = gather_state(group_, own)[leader];
  if (weight_ > 0) {
    return;
  }
  for (size_t i = 0; i < optimizers_.size(); ++i) {
    if (auto& scheduler = optimizers_[i].parts().scheduler) {
      scheduler->load(state.under(fmt::format("{}/scheduler/", i)));
    }
    for (size_t group = 0; group < optimizers_[i].group_count(); ++group) {
      optimizers_[i].set_lr(state.number(fmt::format("{}/lr/{}", i, group)),
                            group);
    }
  }
  for (const auto& parameter : parameters_) {
    const auto name = "gradients/" + parameter.key();
    parameter->mutable_grad() = state.contains(name)
                                    ? state.tensor(name).to(parameter->device())
                                    : at::Tensor();
  }
}

}  // namespace levin::detail
