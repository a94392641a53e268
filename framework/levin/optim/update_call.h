#pragma once

#include <span>
#include <utility>
#include <vector>

#include <c10/util/SmallVector.h>

#include <levin/optim/parameter_group.h>

namespace levin::detail {

/// What all calls of one optimizer step share. Each may be undefined or empty.
struct StepInput {
  at::Tensor skip{};
  Closure closure{};
  at::Tensor loss{};
};

/// One call of UpdateRule::update, on some members of a group.
///
/// Fused kernels walk raw memory. So an elementwise rule gets parameters that
/// are dense, with gradients and state of the same strides.
class UpdateCall final : public Update {
 public:
  UpdateCall(const ParameterGroup& group,
             std::span<TrainedParameter* const> members,
             const StepInput& input);

  void run();

  const std::vector<at::Tensor>& parameters() const override {
    return parameters_;
  }
  const std::vector<at::Tensor>& gradients() const override {
    return gradients_;
  }
  const std::vector<at::Tensor>& state(std::string_view name) const override;
  double lr() const override { return group_.lr; }
  bool is_first(size_t index) override;
  const at::Tensor& skip() const override { return input_.skip; }
  const at::Tensor& loss() const override { return loss_; }
  void evaluate() override;

 private:
  using Tensors = std::vector<at::Tensor>;

  void add_state(size_t index, std::string_view name, at::Tensor& tensor);
  at::Tensor gradient_at(size_t index) const;

  /// A tensor as the rule gets it.
  at::Tensor shown(const at::Tensor& tensor) const;

  /// Each parameter and each tensor of state, with a copy of it.
  std::vector<std::pair<at::Tensor, at::Tensor>> back_up() const;

  const ParameterGroup& group_;
  std::span<TrainedParameter* const> members_;
  const StepInput& input_;
  bool is_elementwise_;
  at::Tensor loss_;

  /// Each member's value, or a dense copy that is written back afterwards.
  c10::SmallVector<at::Tensor, 16> values_;

  Tensors parameters_;
  Tensors gradients_;
  c10::SmallVector<std::pair<std::string_view, Tensors>, 4> state_;

  c10::SmallVector<bool, 16> is_first_;
  bool has_told_first_ = false;
};

}  // namespace levin::detail
