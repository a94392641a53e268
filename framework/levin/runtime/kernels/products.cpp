// Sends matrix products to oneDNN.
#include <ATen/ops/addmm_ops.h>
#include <ATen/ops/baddbmm_ops.h>
#include <ATen/ops/bmm_ops.h>
#include <ATen/ops/mm_ops.h>
#include <torch/library.h>

#include <levin/runtime/kernels/kernels.h>
#include <levin/runtime/matmul.h>

namespace levin::detail {
namespace {

using at::Tensor;
using c10::DispatchKeySet;

bool routes_to_onednn(DispatchKeySet keys, const Tensor& left,
                      const Tensor& right, int64_t dimensions) {
  const Tuning* tuning = tuning_for(keys);
  return tuning != nullptr && tuning->options.onednn_matmul &&
         left.dim() == dimensions && right.dim() == dimensions;
}

/// mm and bmm.
template <typename Operator, int64_t kDimensions>
Tensor product(DispatchKeySet keys, const Tensor& left, const Tensor& right) {
  if (routes_to_onednn(keys, left, right, kDimensions)) {
    if (auto result = onednn_matmul(left, right, {}, 0, 1); result.defined()) {
      return result;
    }
  }
  return Operator::redispatch(stock(keys), left, right);
}

/// addmm and baddbmm.
template <typename Operator, int64_t kDimensions>
Tensor add_product(DispatchKeySet keys, const Tensor& addend,
                   const Tensor& left, const Tensor& right,
                   const at::Scalar& beta, const at::Scalar& alpha) {
  if (routes_to_onednn(keys, left, right, kDimensions) && !beta.isComplex() &&
      !alpha.isComplex()) {
    auto result =
        onednn_matmul(left, right, addend, beta.toDouble(), alpha.toDouble());
    if (result.defined()) {
      return result;
    }
  }
  return Operator::redispatch(stock(keys), addend, left, right, beta, alpha);
}

}  // namespace

void register_products(torch::Library& above_cpu) {
  namespace ops = at::_ops;
  above_cpu.impl("mm", TORCH_FN((product<ops::mm, 2>)));
  above_cpu.impl("bmm", TORCH_FN((product<ops::bmm, 3>)));
  above_cpu.impl("addmm", TORCH_FN((add_product<ops::addmm, 2>)));
  above_cpu.impl("baddbmm", TORCH_FN((add_product<ops::baddbmm, 3>)));
}

}  // namespace levin::detail
