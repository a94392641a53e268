#include <ATen/ops/zeros.h>

#include <levin/optim/resized_rows.h>
#include <levin/support/autograd.h>
#include <levin/train/checkpoint/saved_lengths.h>

namespace levin::detail {

void replace_rows(const at::Tensor& weight, const at::Tensor& rows) {
  weight.mutable_grad().reset();
  weight.set_data(rows.detach().to(weight.options(), /*non_blocking=*/false,
                                   /*copy=*/true,
                                   at::MemoryFormat::Contiguous));
  forget_shape(weight);
}

SavedLengths::SavedLengths(const NamedTensors& weights, const StateDict& saved,
                           const Names& resized)
    : weights_(weights), stand_ins_(weights) {
  for (const std::string& name : resized) {
    if (!weights.contains(name) || !saved.contains(name)) {
      continue;
    }
    const at::Tensor& own = weights[name];
    const at::Tensor& theirs = saved.tensor(name);
    if (own.sizes() != theirs.sizes() && has_same_rows(own, theirs)) {
      stand_ins_[name] = at::zeros({}, own.options()).expand(theirs.sizes());
    }
  }
}

void SavedLengths::adopt(
    c10::function_ref<void(const at::Tensor&, const at::Tensor&)> replace)
    const {
  for (size_t i = 0; i < weights_.size(); ++i) {
    if (weights_[i]->sizes() != stand_ins_[i]->sizes()) {
      replace(weights_[i].value(), stand_ins_[i].value());
    }
  }
}

}  // namespace levin::detail
