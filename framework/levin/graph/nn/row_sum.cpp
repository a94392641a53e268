#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include <levin/compile/host_calls.h>
#include <levin/core/error.h>
#include <levin/graph/nn/row_sum.h>
#include <levin/runtime/tuning.h>

namespace levin::detail {
namespace {

using RowIndex = std::optional<at::Tensor>;

template <typename Number>
void add_row(const Number* __restrict row, Number* __restrict sum,
             int64_t width) {
  // Compilers vectorize a block of fixed length even at -O2.
  constexpr int64_t kBlock = 8;
  int64_t column = 0;
  for (; column + kBlock <= width; column += kBlock) {
    for (int64_t i = 0; i < kBlock; ++i) {
      sum[column + i] += row[column + i];
    }
  }
  for (; column < width; ++column) {
    sum[column] += row[column];
  }
}

template <typename Number>
void add_indexed_rows(const at::Tensor& values, const RowIndex& from,
                      const RowIndex& to, const at::Tensor& sums) {
  const int64_t count = (from ? from : to)->numel();
  const int64_t width = c10::multiply_integers(values.sizes().slice(1));
  const auto* sources = from ? from->const_data_ptr<int64_t>() : nullptr;
  const auto* targets = to ? to->const_data_ptr<int64_t>() : nullptr;
  const auto* input = values.const_data_ptr<Number>();
  auto* output = sums.mutable_data_ptr<Number>();
  const int64_t input_rows = values.size(0);
  const int64_t output_rows = sums.size(0);

  for (int64_t i = 0; i < count; ++i) {
    const int64_t source = sources != nullptr ? sources[i] : i;
    const int64_t target = targets != nullptr ? targets[i] : i;
    if (source < 0 || source >= input_rows || target < 0 ||
        target >= output_rows) {
      throw Error(c10::str("cannot add row ", source, " of ", input_rows,
                           " to row ", target, " of ", output_rows));
    }
    add_row(input + (source * width), output + (target * width), width);
  }
}

at::Tensor sum_indexed_rows(const at::Tensor& values, const RowIndex& from,
                            const RowIndex& to, int64_t rows) {
  auto shape = values.sizes().vec();
  shape[0] = rows;
  auto sums = values.new_zeros(shape);
  (values.scalar_type() == at::kFloat
       ? add_indexed_rows<float>
       : add_indexed_rows<double>)(values.contiguous(), from, to, sums);
  return sums;
}

/// It is an operator of the dispatcher, so that a compiled step can repeat it.
c10::TypedOperatorHandle<decltype(sum_indexed_rows)> register_row_sum() {
  // The library is never destroyed, since that would unregister the operator.
  static auto* const library = new torch::Library(
      torch::Library::FRAGMENT, "levin", std::nullopt, __FILE__, __LINE__);
  library->def(
      "sum_rows(Tensor values, Tensor? sources, Tensor? targets, int rows) -> "
      "Tensor");
  library->impl("sum_rows", torch::dispatch(c10::DispatchKey::CPU,
                                            TORCH_FN(sum_indexed_rows)));
  return c10::Dispatcher::singleton()
      .findSchemaOrThrow("levin::sum_rows", "")
      .typed<decltype(sum_indexed_rows)>();
}

/// Gathers and sums in one pass, without storing a row for each edge. Its
/// derivative is the same operation with the two indices swapped, so
/// derivatives of any order work.
struct FusedRowSum : torch::autograd::Function<FusedRowSum> {
  static at::Tensor forward(torch::autograd::AutogradContext* context,
                            const at::Tensor& values, const RowIndex& from,
                            const RowIndex& to, int64_t rows) {
    context->save_for_backward(
        {from.value_or(at::Tensor()), to.value_or(at::Tensor())});
    context->saved_data["rows"] = values.size(0);

    static const auto row_sum = register_row_sum();
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return row_sum.call(values, from, to, rows);
  }

  static torch::autograd::variable_list backward(
      torch::autograd::AutogradContext* context,
      const torch::autograd::variable_list& gradients) {
    const auto indices = context->get_saved_variables();
    return {sum_rows(gradients[0], indices[1], indices[0],
                     context->saved_data["rows"].toInt()),
            {},
            {},
            {}};
  }
};

bool suits_fused_sum(const at::Tensor& values, const at::Tensor& index) {
  // The fused sum is single-threaded, so LibTorch's kernels are used when the
  // graph is large and there are many threads.
  constexpr int64_t kSmallWork = int64_t{1} << 20;
  constexpr int kFewThreads = 4;
  const int64_t work =
      index.numel() * c10::multiply_integers(values.sizes().slice(1));
  return Tuning::current() != nullptr && values.is_cpu() && index.is_cpu() &&
         values.layout() == at::kStrided &&
         (values.scalar_type() == at::kFloat ||
          values.scalar_type() == at::kDouble) &&
         (work <= kSmallWork || at::get_num_threads() <= kFewThreads);
}

}  // namespace

at::Tensor sum_rows(const at::Tensor& values, const at::Tensor& from,
                    const at::Tensor& to, int64_t rows) {
  if (suits_fused_sum(values, from.defined() ? from : to)) {
    const auto dense = [](const at::Tensor& index) {
      return index.defined() ? RowIndex(index.contiguous()) : std::nullopt;
    };
    return FusedRowSum::apply(values, dense(from), dense(to), rows);
  }

  auto chosen = from.defined() ? values.index_select(0, from) : values;
  if (!to.defined()) {
    return chosen;
  }
  // A 16-bit sum would stop growing after a few hundred terms.
  const auto type = values.scalar_type();
  if (at::isReducedFloatingType(type)) {
    chosen = chosen.to(at::kFloat);
  }
  auto shape = values.sizes().vec();
  shape[0] = rows;
  return chosen.new_zeros(shape).index_add_(0, to, chosen).to(type);
}

void check_indices(const at::Tensor& index, int64_t bound,
                   const IndexComplaint& complain) {
  const auto check = [bound, complain](const at::Tensor& tensor) {
    const auto entries = tensor.accessor<const int64_t, 1>();
    for (int64_t i = 0; i < entries.size(0); ++i) {
      if (entries[i] < 0 || entries[i] >= bound) {
        throw Error(complain(i, entries[i]));
      }
    }
  };
  if (index.is_cpu()) {
    on_host({"checking indices", Timing::kAfter}, check, index);
  }
}

}  // namespace levin::detail
