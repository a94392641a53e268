#include <algorithm>

#include <ATen/ops/empty_like.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/optim/update_call.h>

namespace levin {

// These anchor the virtual tables in the framework.
Update::~Update() = default;
UpdateRule::~UpdateRule() = default;

namespace detail {
namespace {

bool is_laid_out_like(const at::Tensor& tensor, const at::Tensor& parameter) {
  return tensor.strides() == parameter.strides() && !tensor.is_conj() &&
         !tensor.is_neg();
}

}  // namespace

UpdateCall::UpdateCall(const ParameterGroup& group,
                       std::span<TrainedParameter* const> members,
                       const StepInput& input)
    : group_(group),
      members_(members),
      input_(input),
      is_elementwise_(group.rule().is_elementwise() &&
                      !group.rule().needs_closure()),
      loss_(input.loss) {
  parameters_.reserve(members.size());
  gradients_.reserve(members.size());
  for (size_t i = 0; i < members.size(); ++i) {
    TrainedParameter& member = *members[i];
    const at::Tensor& value = member.value;
    const bool needs_copy =
        is_elementwise_ && (!value.is_non_overlapping_and_dense() ||
                            value.is_conj() || value.is_neg());
    values_.push_back(needs_copy ? value.clone() : value);
    parameters_.push_back(shown(values_[i]));
    gradients_.push_back(gradient_at(i));

    is_first_.push_back(member.state.is_empty());
    if (is_first_[i]) {
      group.start(member);
    }
    for (auto& item : member.state) {
      add_state(i, item.key(), item.value());
    }
  }
}

at::Tensor UpdateCall::shown(const at::Tensor& tensor) const {
  return is_elementwise_ && tensor.is_complex() ? at::view_as_real(tensor)
                                                : tensor;
}

at::Tensor UpdateCall::gradient_at(size_t index) const {
  const at::Tensor& value = values_[index];
  at::Tensor gradient = members_[index]->value.grad();
  if (!gradient.defined()) {
    gradient = at::zeros_like(value);
  } else if (gradient.is_sparse()) {
    gradient = gradient.to_dense();
  }
  if (gradient.dtype() != value.dtype() ||
      gradient.device() != value.device() ||
      (is_elementwise_ && !is_laid_out_like(gradient, value))) {
    gradient = at::empty_like(value).copy_(gradient);
  }
  return shown(gradient);
}

void UpdateCall::add_state(size_t index, std::string_view name,
                           at::Tensor& tensor) {
  const at::Tensor& value = values_[index];
  if (is_elementwise_ && tensor.sizes() == value.sizes() &&
      !is_laid_out_like(tensor, value)) {
    tensor = at::empty_like(value, tensor.options()).copy_(tensor);
  }

  auto* list = std::ranges::find_if(
      state_, [&](const auto& entry) { return entry.first == name; });
  if (list == state_.end()) {
    list = &state_.emplace_back(name, Tensors(members_.size()));
  }
  list->second[index] = shown(tensor);
}

const std::vector<at::Tensor>& UpdateCall::state(std::string_view name) const {
  for (const auto& [key, tensors] : state_) {
    if (key == name) {
      return tensors;
    }
  }
  throw Error(fmt::format(
      "update() asks for the state \"{}\", which initial_state() did not make",
      name));
}

bool UpdateCall::is_first(size_t index) {
  if (index >= is_first_.size()) {
    throw Error(fmt::format("is_first({}): the update has {} parameters", index,
                            is_first_.size()));
  }
  has_told_first_ |= is_first_[index];
  return is_first_[index];
}

void UpdateCall::evaluate() {
  if (!group_.rule().needs_closure()) {
    throw Error("update() calls evaluate(), so needs_closure() must be true");
  }
  {
    const c10::AutoGradMode with_gradients(true);
    loss_ = input_.closure();
  }
  for (size_t i = 0; i < gradients_.size(); ++i) {
    gradients_[i] = gradient_at(i);
  }
}

std::vector<std::pair<at::Tensor, at::Tensor>> UpdateCall::back_up() const {
  std::vector<std::pair<at::Tensor, at::Tensor>> backups;
  for (size_t i = 0; i < members_.size(); ++i) {
    backups.emplace_back(values_[i], values_[i].clone());
    for (const auto& item : members_[i]->state) {
      backups.emplace_back(item.value(), item->clone());
    }
  }
  return backups;
}

void UpdateCall::run() {
  UpdateRule& rule = group_.rule();

  // Putting the old values back on the device spares the wait for the flag.
  const bool may_be_undone = input_.skip.defined() && !rule.handles_skip();
  std::vector<std::pair<at::Tensor, at::Tensor>> backups;
  if (may_be_undone || rule.needs_closure()) {
    backups = back_up();
  }

  try {
    rule.update(*this);
  } catch (...) {
    // A later evaluation may fail, when the parameters have moved already.
    for (const auto& [tensor, backup] : backups) {
      tensor.copy_(backup);
    }
    group_.maker().rethrow_with_title();
  }

  if (may_be_undone) {
    const at::Tensor is_skipped = input_.skip.ne(0);
    for (auto& [tensor, backup] : backups) {
      at::where_out(tensor, is_skipped.to(tensor.device()), backup, tensor);
    }
  }

  // If the rule has treated a skipped step as the first, the next one must be.
  const bool is_still_first = has_told_first_ && input_.skip.defined() &&
                              input_.skip.item<float>() != 0;
  for (size_t i = 0; i < members_.size(); ++i) {
    if (!values_[i].is_same(members_[i]->value)) {
      members_[i]->value.copy_(values_[i]);
    }
    if (is_still_first && is_first_[i]) {
      members_[i]->state.clear();
    }
  }
}

}  // namespace detail
}  // namespace levin
