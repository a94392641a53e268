// Small matrix products have a routine, and large ones go to oneDNN.
#include <ATen/ExpandUtils.h>
#include <ATen/Parallel.h>
#include <ATen/ops/addmm_ops.h>
#include <ATen/ops/baddbmm_ops.h>
#include <ATen/ops/bmm_ops.h>
#include <ATen/ops/mm_ops.h>

#include <levin/runtime/kernels/add_routine.h>
#include <levin/runtime/loops/small_product.h>
#include <levin/runtime/matmul.h>
#include <levin/support/threads.h>

namespace levin::detail {
namespace {

using at::Tensor;
using c10::DispatchKeySet;

// One core does this many multiplications in about ten microseconds.
constexpr int64_t kSmallProduct = int64_t{1} << 20;

/// The strides of a matrix or a batch of them, which are 0 where it broadcasts.
struct Strides {
  int64_t batch = 0, row = 0, column = 0;

  static Strides of(const Tensor& tensor) {
    const auto along = [&](int64_t dimension) {
      const bool repeats =
          -dimension > tensor.dim() || tensor.size(dimension) == 1;
      return repeats ? 0 : tensor.stride(dimension);
    };
    return {along(-3), along(-2), along(-1)};
  }

  Matrix matrix(float* first, int64_t index) const {
    return {first + (index * batch), row, column};
  }
};

struct SmallProducts {
  int64_t count, rows, inner, columns;
  Strides left, right;
  std::optional<Strides> addend{};

  void operator()(Addresses tensors) const {
    const size_t first = addend ? 1 : 0;
    const auto run = [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        multiply({.rows = rows,
                  .inner = inner,
                  .columns = columns,
                  .left = left.matrix(tensors[first], i),
                  .right = right.matrix(tensors[first + 1], i),
                  .addend = addend ? addend->matrix(tensors[0], i) : Matrix{},
                  .result = {tensors[first + 2] + (i * rows * columns), columns,
                             1}});
      }
    };
    const int64_t shares = count * rows * inner * columns / (kSmallProduct / 2);
    in_parts(count,
             shares < 2 ? 1 : std::min<int64_t>(shares, at::get_num_threads()),
             run);
  }
};

/// The arguments are (left, right), or (addend, left, right, beta, alpha).
template <int64_t kDimensions>
std::optional<Routine> small_product(c10::ArrayRef<c10::IValue> arguments) {
  const bool adds = arguments.size() > 2;
  const Tensor& left = arguments[adds ? 1 : 0].toTensor();
  const Tensor& right = arguments[adds ? 2 : 1].toTensor();
  if (!Tuning::current()->options.small_matmul || !is_real_float32(left) ||
      !is_real_float32(right) || left.dim() != kDimensions ||
      right.dim() != kDimensions || left.size(-1) != right.size(-2) ||
      (kDimensions == 3 && left.size(0) != right.size(0))) {
    return std::nullopt;
  }

  SmallProducts products{.count = kDimensions == 3 ? left.size(0) : 1,
                         .rows = left.size(-2),
                         .inner = left.size(-1),
                         .columns = right.size(-1),
                         .left = Strides::of(left),
                         .right = Strides::of(right)};

  // A thin product takes its time to go through memory, not to multiply.
  const auto padded = [](int64_t size) { return std::max<int64_t>(size, 8); };
  if (padded(products.rows) * padded(products.inner) *
          padded(products.columns) >
      kSmallProduct) {
    return std::nullopt;
  }

  at::DimVector sizes(left.sizes());
  sizes.back() = products.columns;
  if (adds) {
    const Tensor& addend = arguments[0].toTensor();
    if (!is_real_float32(addend) ||
        !at::is_expandable_to(addend.sizes(), sizes) ||
        !arguments[3].toScalar().equal(1) ||
        !arguments[4].toScalar().equal(1)) {
      return std::nullopt;
    }
    products.addend = Strides::of(addend);
  }
  return Routine{.results = {sizes}, .run = products};
}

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
  add_routine<ops::mm, small_product<2>, &product<ops::mm, 2>>(above_cpu);
  add_routine<ops::bmm, small_product<3>, &product<ops::bmm, 3>>(above_cpu);
  add_routine<ops::addmm, small_product<2>, &add_product<ops::addmm, 2>>(
      above_cpu);
  add_routine<ops::baddbmm, small_product<3>, &add_product<ops::baddbmm, 3>>(
      above_cpu);
}

}  // namespace levin::detail
