#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include <levin/distributed/gradient_sync.h>
#include <levin/optim/gradients.h>

namespace levin::detail {

GradientSync::GradientSync(Group group, NamedTensors parameters)
    : group_(std::move(group)), parameters_(std::move(parameters)) {}

double GradientSync::finish(const GradientShare& share) {
  if (group_.size() == 1) {
    scale_gradients(parameters_,
                    share.weight > 0 ? share.factor / share.weight : 1);
    return share.weight;
  }

  // The total weight, then how many ranks have a gradient for each parameter.
  const auto tally = at::zeros({std::ssize(parameters_) + 1}, at::kDouble);
  auto* counts = tally.data_ptr<double>();
  counts[0] = share.weight;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    counts[i + 1] = parameters_[i]->grad().defined() ? 1 : 0;
  }
  group_.all_reduce(tally);

  scale_gradients(parameters_, counts[0] > 0 ? share.factor / counts[0] : 1);
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (counts[i + 1] > 0) {
      at::Tensor& gradient = parameters_[i]->mutable_grad();
      gradient = gradient.defined() ? gradient.to_dense()
                                    : at::zeros_like(parameters_[i].value());
      group_.all_reduce(gradient);
    }
  }
  return counts[0];
}

void broadcast_all(const Group& group, const NamedTensors& tensors) {
  for (const auto& item : tensors) {
    group.broadcast(item.value());
  }
}

}  // namespace levin::detail
