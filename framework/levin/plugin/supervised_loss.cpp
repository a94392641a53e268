#include <ATen/ops/full.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/plugin/supervised_loss.h>

namespace levin {
namespace {

at::Tensor checked_scalar(at::Tensor tensor, std::string_view name) {
  if (!tensor.defined() || tensor.numel() != 1) {
    throw Error(fmt::format("its {} is {}, expected a scalar", name,
                            detail::describe(tensor)));
  }
  return tensor.dim() == 0 ? std::move(tensor) : tensor.reshape({});
}

}  // namespace

LossSum::LossSum(at::Tensor sum, at::Tensor count)
    : sum(checked_scalar(std::move(sum), "sum")),
      count(checked_scalar(std::move(count), "count")
                .detach()
                .to(this->sum.options())) {}

LossSum::LossSum(at::Tensor sum, int64_t count)
    : sum(checked_scalar(std::move(sum), "sum")),
      count(at::full({}, count, this->sum.options())) {}

at::Tensor LossSum::mean() const {
  return sum.div(count.masked_fill(count.eq(0), 1));
}

SupervisedLoss::~SupervisedLoss() = default;

Term SupervisedLoss::compute(const Batch& data, const at::Tensor& output,
                             const Context& context) {
  return {.value = sum(data, output, context).mean()};
}

}  // namespace levin
