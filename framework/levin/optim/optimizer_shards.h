#pragma once

#include <span>

#include <levin/core/group.h>
#include <levin/optim/parameter_group.h>

namespace levin::detail {

/// Divides an optimizer's work and state among the ranks.
///
/// An elementwise rule gets a piece of each parameter, and a TensorwiseRule
/// some of the parameters whole. A member's `value` is then a stand-in for
/// that, so the rest of the optimizer need not know. Every rank must make the
/// same calls.
class OptimizerShards {
 public:
  /// `groups` must outlive it. They may have state already.
  OptimizerShards(Group ranks, int64_t bucket_bytes,
                  std::span<ParameterGroup> groups);

  const Group& ranks() const { return ranks_; }

  /// Whether no rule is left that every rank must run in full.
  bool is_complete() const;

  /// Gives the stand-ins their gradients, calls `update`, and shares the
  /// result.
  void around_update(c10::function_ref<void()> update) const;

  /// Calls `resize` while the parameter and its state are whole.
  void around_resize(const at::Tensor& parameter,
                     c10::function_ref<void()> resize);

  /// Replaces this rank's part of the saved state by deferred tensors for all
  /// of it. Every rank must ask for their values in the same order.
  void defer_whole_state(StateDict& state) const;

  /// This rank's part of a state that was saved whole.
  StateDict own_part_of(const StateDict& state) const;

 private:
  void cut(TrainedParameter& member) const;
  void give_to_least_busy(TrainedParameter& member);

  /// A member's piece of state, with those of the other ranks.
  at::Tensor gathered(const at::Tensor& piece, const at::Tensor& layout) const;

  void defer_owned_state(StateDict& state) const;

  template <typename Visit>
  void for_each_sharded(const Visit& visit) const;

  Group ranks_;
  int64_t bucket_bytes_;
  std::span<ParameterGroup> groups_;

  /// By rank, the elements of the parameters that it owns whole.
  std::vector<int64_t> loads_;
};

}  // namespace levin::detail
