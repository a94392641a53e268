#include <algorithm>
#include <mutex>

#include <ATen/ops/zeros.h>

#include <levin/optim/resized_rows.h>
#include <levin/support/autograd.h>
#include <levin/train/checkpoint/saved_lengths.h>

namespace levin::detail {
namespace {

/// The mark belongs to the tensor, which outlives a run and has no place for
/// it.
class ResizedTensors {
 public:
  static ResizedTensors& all() {
    // It is never destroyed, because a Stepper may be a static variable.
    static auto* const tensors = new ResizedTensors;
    return *tensors;
  }

  void add(const at::Tensor& tensor) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(tensors_, [&](const Weak& other) {
      return other.expired() ||
             other._unsafe_get_target() == tensor.unsafeGetTensorImpl();
    });
    tensors_.emplace_back(tensor.getIntrusivePtr());
  }

  bool contains(const at::Tensor& tensor) {
    const std::scoped_lock lock(mutex_);
    return std::ranges::count(tensors_, tensor.unsafeGetTensorImpl(),
                              &Weak::_unsafe_get_target) > 0;
  }

 private:
  using Weak =
      c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

  std::mutex mutex_;
  std::vector<Weak> tensors_;
};

}  // namespace

void replace_rows(const at::Tensor& weight, const at::Tensor& rows) {
  weight.mutable_grad().reset();
  weight.set_data(rows.detach().to(weight.options(), /*non_blocking=*/false,
                                   /*copy=*/true,
                                   at::MemoryFormat::Contiguous));
  forget_shape(weight);
  ResizedTensors::all().add(weight);
}

Names resized_among(const NamedTensors& weights) {
  Names names;
  for (const auto& weight : weights) {
    if (ResizedTensors::all().contains(weight.value())) {
      names.push_back(weight.key());
    }
  }
  return names;
}

SavedLengths::SavedLengths(const NamedTensors& weights, const StateDict& saved,
                           const Names& resized)
    : weights_(weights), stand_ins_(weights), resized_(resized_among(weights)) {
  resized_.insert(resized_.end(), resized.begin(), resized.end());
  for (const std::string& name : resized_) {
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
    } else if (std::ranges::count(resized_, weights_[i].key()) > 0) {
      ResizedTensors::all().add(weights_[i].value());
    }
  }
}

}  // namespace levin::detail
