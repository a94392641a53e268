#include <algorithm>
#include <atomic>

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/Parallel.h>
#include <ATen/ceil_div.h>

#include <levin/runtime/matmul.h>
#include <levin/runtime/onednn.h>
#include <levin/support/threads.h>

namespace levin::detail {
namespace {

// Waking a thread pays off only if it gets at least this many multiplications.
constexpr int64_t kMultiplicationsPerThread = int64_t{1} << 18;

// Products are split among threads at multiples of this many rows or columns,
// which is the number of floats in the widest vector register.
constexpr int64_t kStrip = 16;

/// A matrix, or a batch of them, in a layout that BLAS can read.
class Operand {
 public:
  explicit Operand(const at::Tensor& tensor) : tensor_(tensor) {
    const int64_t rows = tensor.size(-2);
    const int64_t columns = tensor.size(-1);
    const bool by_rows = tensor.stride(-1) == 1 && tensor.stride(-2) >= columns;
    const bool by_columns = tensor.stride(-2) == 1 && tensor.stride(-1) >= rows;
    if (!by_rows && !by_columns) {
      tensor_ = tensor.clone(at::MemoryFormat::Contiguous);
    }
  }

  Matrix operator[](int64_t batch) const {
    // A mutable pointer would make a copy-on-write tensor copy itself.
    auto* first = const_cast<float*>(tensor_.const_data_ptr<float>());
    return {first + (batch == 0 ? 0 : batch * tensor_.stride(0)),
            tensor_.stride(-2), tensor_.stride(-1)};
  }

 private:
  at::Tensor tensor_;
};

/// The matrix products of one call. Any block of the result can be computed on
/// its own.
struct Products {
  int64_t rows, inner, columns;
  Operand left, right, result;
  float alpha, beta;

  /// If not null, each row of the result is initialized to this row, such as a
  /// linear layer's bias.
  const float* bias;

  struct Span {
    int64_t begin, end;
  };

  bool run(int64_t batch, Span down, Span across) const {
    const Gemm gemm{.rows = down.end - down.begin,
                    .inner = inner,
                    .columns = across.end - across.begin,
                    .left = left[batch].from(down.begin, 0),
                    .right = right[batch].from(0, across.begin),
                    .result = result[batch].from(down.begin, across.begin),
                    .alpha = alpha,
                    .beta = beta};
    for (int64_t row = 0; bias != nullptr && row < gemm.rows; ++row) {
      std::copy_n(bias + across.begin, gemm.columns,
                  gemm.result.from(row, 0).data);
    }
    return run_on_onednn(gemm);
  }
};

/// Splits the work among threads. oneDNN can do that itself, but with few
/// threads it partitions transposed operands badly.
bool run_in_parts(const Products& products, int64_t batches) {
  const Products::Span all_rows{0, products.rows};
  const Products::Span all_columns{0, products.columns};
  const int64_t threads =
      std::clamp<int64_t>(batches * products.rows * products.inner *
                              products.columns / kMultiplicationsPerThread,
                          1, at::get_num_threads());

  // If the right operand is transposed, a split by rows makes every thread
  // transpose all of it, so a split by columns is better. Otherwise rows are
  // preferred: the optimizer also splits a weight by rows, so each core finds
  // its part of the gradient in its own cache.
  const bool splits_columns = products.columns >= products.rows &&
                              (products.right[0].column_stride != 1 ||
                               products.rows < 2 * threads * kStrip);
  const int64_t length = splits_columns ? products.columns : products.rows;
  const int64_t strips = at::ceil_div(length, kStrip);

  std::atomic<bool> has_worked = true;
  const auto run = [&](int64_t batch, Products::Span down,
                       Products::Span across) {
    if (!products.run(batch, down, across)) {
      has_worked = false;
    }
  };

  if (batches >= threads) {
    in_parts(batches, threads, [&](int64_t begin, int64_t end) {
      for (int64_t batch = begin; batch < end; ++batch) {
        run(batch, all_rows, all_columns);
      }
    });
    return has_worked;
  }

  // If the parts were narrow, each thread would pack all of the other operand
  // for little work. Such a product is passed whole to oneDNN, which splits it
  // along both dimensions.
  const int64_t parts = strips >= 2 * threads ? threads : 1;
  for (int64_t batch = 0; batch < batches; ++batch) {
    in_parts(strips, parts, [&](int64_t begin, int64_t end) {
      const Products::Span part{begin * kStrip, std::min(end * kStrip, length)};
      run(batch, splits_columns ? all_rows : part,
          splits_columns ? part : all_columns);
    });
  }
  return has_worked;
}

bool is_worth_routing(const at::Tensor& left, const at::Tensor& right) {
  return left.scalar_type() == at::kFloat &&
         right.scalar_type() == at::kFloat && left.size(-1) == right.size(-2) &&
         (left.dim() == 2 || left.size(0) == right.size(0)) &&
         left.numel() != 0 &&
         std::min({left.size(-2), left.size(-1), right.size(-1)}) >= 4;
}

}  // namespace

at::Tensor onednn_matmul(const at::Tensor& left, const at::Tensor& right,
                         const at::Tensor& addend, double beta, double alpha) {
  if (!is_worth_routing(left, right) || alpha == 0) {
    return {};
  }
  at::DimVector sizes(left.sizes());
  sizes.back() = right.size(-1);
  if (addend.defined() && (addend.scalar_type() != at::kFloat ||
                           !at::is_expandable_to(addend.sizes(), sizes))) {
    return {};
  }

  // As in BLAS, a beta of zero ignores even NaN in the addend.
  const bool adds = addend.defined() && beta != 0;
  const bool adds_row = adds && addend.dim() == 1 &&
                        addend.size(0) == sizes.back() &&
                        addend.is_contiguous();
  const at::Tensor result = at::detail::empty_cpu(sizes, at::kFloat);
  if (adds && !adds_row) {
    result.copy_(addend);
  }

  const Products products{
      .rows = left.size(-2),
      .inner = left.size(-1),
      .columns = right.size(-1),
      .left = Operand(left),
      .right = Operand(right),
      .result = Operand(result),
      .alpha = static_cast<float>(alpha),
      .beta = adds ? static_cast<float>(beta) : 0,
      .bias = adds_row ? addend.const_data_ptr<float>() : nullptr};
  const int64_t batches = left.dim() == 3 ? left.size(0) : 1;
  return run_in_parts(products, batches) ? result : at::Tensor();
}

}  // namespace levin::detail
