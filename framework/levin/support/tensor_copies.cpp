#include <map>

#include <ATen/ops/_foreach_copy.h>
#include <c10/core/GradMode.h>

#include <levin/support/tensor_copies.h>

namespace levin::detail {
namespace {

bool can_hold(const at::Tensor& copy, const at::Tensor& tensor) {
  return copy.defined() && copy.layout() == at::kStrided &&
         tensor.layout() == at::kStrided && copy.sizes() == tensor.sizes() &&
         copy.dtype() == tensor.dtype() && copy.device() == tensor.device();
}

}  // namespace

void TensorCopies::take(const std::vector<at::Tensor>& tensors) {
  struct Lists {
    std::vector<at::Tensor> to, from;
  };
  std::map<at::ScalarType, Lists> on_device;

  const c10::NoGradGuard no_grad;
  copies_.resize(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!can_hold(copies_[i], tensors[i])) {
      copies_[i] = tensors[i].clone();
    } else if (tensors[i].is_cpu()) {
      copies_[i].copy_(tensors[i]);
    } else {
      Lists& lists = on_device[tensors[i].scalar_type()];
      lists.to.push_back(copies_[i]);
      lists.from.push_back(tensors[i]);
    }
  }
  for (const auto& [type, lists] : on_device) {
    at::_foreach_copy_(lists.to, lists.from);
  }
}

}  // namespace levin::detail
