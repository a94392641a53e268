#include <algorithm>
#include <map>

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <levin/distributed/pieces.h>
#include <levin/distributed/state_transfer.h>
#include <levin/optim/optimizer_shards.h>
#include <levin/support/deferred_tensor.h>

namespace levin::detail {
namespace {

/// Whether all of the rule's state is either a scalar or has an entry for each
/// element. Any other kind could not be joined again.
bool takes_pieces(const ParameterGroup& group) {
  if (!group.rule().is_elementwise() || group.rule().needs_closure()) {
    return false;
  }
  return std::ranges::all_of(std::array{5, 7}, [&](int64_t length) {
    return std::ranges::all_of(
        group.initial_state(at::zeros({length})), [&](const auto& item) {
          return item->dim() == 0 || item->sizes() == at::IntArrayRef(length);
        });
  });
}

bool takes_some_tensors(const ParameterGroup& group) {
  return group.rule().extension(TensorwiseRule::kId) != nullptr &&
         !group.rule().needs_closure() && group.rule_state().empty();
}

at::Tensor without_memory(const at::Tensor& whole) {
  return at::detail::empty_strided_meta(whole.sizes(), whole.strides(),
                                        whole.scalar_type());
}

/// This rank's piece of a tensor that has an entry for each element of
/// `layout`.
at::Tensor piece_like(const at::Tensor& tensor, const at::Tensor& layout,
                      const Group& ranks) {
  return own_piece(with_strides(tensor.to_dense(), layout.strides()), ranks);
}

std::string state_name(const TrainedParameter& member, const std::string& key) {
  return member.name + "/" + key;
}

}  // namespace

template <typename Visit>
void OptimizerShards::for_each_sharded(const Visit& visit) const {
  for (ParameterGroup& group : groups_) {
    for (TrainedParameter& member : group.members) {
      if (member.shard) {
        visit(member, *member.shard);
      }
    }
  }
}

OptimizerShards::OptimizerShards(Group ranks, int64_t bucket_bytes,
                                 std::span<ParameterGroup> groups)
    : ranks_(std::move(ranks)),
      bucket_bytes_(bucket_bytes),
      groups_(groups),
      loads_(ranks_.size()) {
  std::vector<TrainedParameter*> to_give;
  for (ParameterGroup& group : groups_) {
    const bool cuts = takes_pieces(group);
    const bool gives = !cuts && takes_some_tensors(group);
    for (TrainedParameter& member : group.members) {
      if (cuts) {
        cut(member);
      } else if (gives) {
        to_give.push_back(&member);
      }
    }
  }

  // The largest come first, so that the small ones can even out the loads.
  std::ranges::stable_sort(to_give, std::greater(), [](const auto* member) {
    return member->value.requires_grad() ? member->value.numel() : 0;
  });
  for (TrainedParameter* member : to_give) {
    give_to_least_busy(*member);
  }
}

bool OptimizerShards::is_complete() const {
  return std::ranges::all_of(groups_, [](const ParameterGroup& group) {
    return takes_pieces(group) || takes_some_tensors(group);
  });
}

void OptimizerShards::cut(TrainedParameter& member) const {
  if (!can_cut(member.value, ranks_.size())) {
    return;
  }
  const at::Tensor whole = member.value;
  member.shard = {.whole = whole, .layout = without_memory(whole)};
  member.value = own_piece(whole, ranks_).variable_data();
  member.shape = member.value.sizes();
  for (auto& item : member.state) {
    if (item->dim() > 0) {
      item.value() = piece_like(item.value(), whole, ranks_).clone();
    }
  }
}

void OptimizerShards::give_to_least_busy(TrainedParameter& member) {
  const auto least = std::ranges::min_element(loads_);
  *least += member.value.numel();
  const auto owner = static_cast<int>(least - loads_.begin());

  member.shard = {.whole = member.value, .owner = owner};
  member.value = member.value.variable_data();
  if (owner != ranks_.rank()) {
    member.state.clear();
  }
}

void OptimizerShards::around_update(c10::function_ref<void()> update) const {
  std::vector<at::Tensor> in_pieces;
  std::vector<std::pair<at::Tensor, at::Tensor>> to_copy_back;
  std::map<int, NamedTensors> by_owner;
  for_each_sharded([&](TrainedParameter& member, const Shard& shard) {
    // The program may have given the parameter other memory with set_data(),
    // even in another order than that of its pieces.
    const at::Tensor& whole = shard.whole;
    const at::Tensor as_cut =
        shard.owner ? whole : with_strides(whole, shard.layout.strides());
    member.value.set_data(shard.owner ? whole.variable_data()
                                      : own_piece(as_cut, ranks_));

    // A piece has its gradient already if the gradients were scattered.
    const at::Tensor& gradient = whole.grad();
    if (shard.owner && gradient.defined()) {
      by_owner[*shard.owner].insert(member.name, whole);
      member.value.mutable_grad() =
          *shard.owner == ranks_.rank() ? gradient : at::Tensor();
    } else if (gradient.defined()) {
      member.value.mutable_grad() = piece_like(gradient, shard.layout, ranks_);
    }
    if (!shard.owner && member.value.grad().defined()) {
      in_pieces.push_back(as_cut);
      if (!as_cut.is_same(whole)) {
        to_copy_back.emplace_back(whole, as_cut);
      }
    }
  });

  const auto drop_gradients = c10::make_scope_exit([this] {
    for_each_sharded([](TrainedParameter& member, const Shard&) {
      member.value.mutable_grad().reset();
    });
  });
  update();

  gather_pieces(ranks_, in_pieces, bucket_bytes_);
  for (const auto& [whole, as_cut] : to_copy_back) {
    whole.copy_(as_cut);
  }
  for (const auto& [owner, wholes] : by_owner) {
    broadcast_all(ranks_, wholes, owner);
  }
}

at::Tensor OptimizerShards::gathered(const at::Tensor& piece,
                                     const at::Tensor& layout) const {
  at::Tensor whole =
      at::empty_strided(layout.sizes(), layout.strides(), piece.options());
  own_piece(whole, ranks_).copy_(piece);
  gather_pieces(ranks_, {&whole, 1}, bucket_bytes_);
  return whole;
}

void OptimizerShards::around_resize(const at::Tensor& parameter,
                                    c10::function_ref<void()> resize) {
  std::vector<TrainedParameter*> to_cut;
  for (ParameterGroup& group : groups_) {
    for (TrainedParameter& member : group.members) {
      if (!member.parameter().is_same(parameter)) {
        continue;
      }
      if (takes_pieces(group)) {
        to_cut.push_back(&member);
      }
      if (member.shard && member.shard->owner) {
        member.value.set_data(parameter.variable_data());
      } else if (const auto shard = std::exchange(member.shard, std::nullopt)) {
        for (auto& item : member.state) {
          if (item->dim() > 0) {
            item.value() = gathered(item.value(), shard->layout);
          }
        }
        member.value = parameter;
        member.shape = shard->layout.sizes();
      }
    }
  }

  resize();
  for (TrainedParameter* member : to_cut) {
    cut(*member);
  }
}

void OptimizerShards::defer_whole_state(StateDict& state) const {
  for_each_sharded([&](const TrainedParameter& member, const Shard& shard) {
    for (const auto& item : member.state) {
      if (!shard.owner && item->dim() > 0) {
        state.set(state_name(member, item.key()),
                  deferred_tensor(
                      shard.layout.sizes(), item->scalar_type(),
                      [this, piece = item.value(), layout = shard.layout] {
                        return gathered(piece, layout);
                      }));
      }
    }
  });
  if (std::ranges::max(loads_) > 0) {
    defer_owned_state(state);
  }
}

// Only its owner knows what state a parameter has, so it tells the others the
// type and then the shape of each tensor.
void OptimizerShards::defer_owned_state(StateDict& state) const {
  StateDict forms;
  for_each_sharded([&](const TrainedParameter& member, const Shard& shard) {
    for (const auto& item : member.state) {
      std::vector<int64_t> form = item->sizes().vec();
      form.insert(form.begin(), static_cast<int64_t>(item->scalar_type()));
      if (shard.owner) {
        forms.set(state_name(member, item.key()), at::tensor(form, at::kLong));
      }
    }
  });

  const std::vector<StateDict> all = gather_state(ranks_, forms);
  for (int owner = 0; owner < ranks_.size(); ++owner) {
    for (const std::string& name : all[owner].names()) {
      const at::Tensor& form = all[owner].tensor(name);
      const auto* numbers = form.const_data_ptr<int64_t>();
      const auto type = static_cast<at::ScalarType>(numbers[0]);
      const std::vector shape(numbers + 1, numbers + form.numel());
      const at::Tensor own =
          owner == ranks_.rank() ? state.tensor(name) : at::Tensor();

      state.set(name, deferred_tensor(shape, type, [=, ranks = ranks_] {
                  at::Tensor tensor =
                      own.defined() ? own.cpu() : at::empty(shape, type);
                  ranks.broadcast(tensor, owner);
                  return tensor;
                }));
    }
  }
}

StateDict OptimizerShards::own_part_of(const StateDict& state) const {
  std::map<std::string, const Shard*> shards;
  for_each_sharded([&](const TrainedParameter& member, const Shard& shard) {
    const StateDict saved = state.under(member.name + "/");
    for (const std::string& key : saved.names()) {
      shards[state_name(member, key)] = &shard;
    }
  });

  StateDict own;
  for (const std::string& name : state.names()) {
    const at::Tensor& tensor = state.tensor(name);
    const Shard* shard = shards[name];
    if (shard != nullptr && !shard->owner &&
        tensor.sizes() == shard->layout.sizes()) {
      own.set(name, piece_like(tensor, shard->layout, ranks_));
    } else if (shard == nullptr ||
               shard->owner.value_or(ranks_.rank()) == ranks_.rank()) {
      own.set(name, tensor);
    }
  }
  return own;
}

}  // namespace levin::detail
