// Routines for small sums and means.
#include <algorithm>
#include <bitset>

#include <ATen/core/Reduction.h>
#include <ATen/ops/mean_ops.h>
#include <ATen/ops/mse_loss_ops.h>
#include <ATen/ops/sum_ops.h>

#include <levin/runtime/kernels/add_routine.h>
#include <levin/runtime/loops/sums.h>
#include <levin/support/threads.h>

namespace levin::detail {
namespace {

using Dimensions = std::bitset<64>;

/// Returns nullopt if the list is not valid.
std::optional<Dimensions> dimensions_in(const c10::IValue& list, int64_t rank) {
  Dimensions chosen;
  if (!list.isList() || list.toListRef().empty()) {
    return chosen.set();
  }
  for (const c10::IValue& element : list.toListRef()) {
    const int64_t given = element.toInt();
    const int64_t dimension = given < 0 ? given + rank : given;
    if (dimension < 0 || dimension >= rank || chosen[dimension]) {
      return std::nullopt;
    }
    chosen.set(dimension);
  }
  return chosen;
}

/// The arguments are (input, dtype) or (input, dim, keepdim, dtype).
template <bool kIsMean>
std::optional<Routine> reduction(c10::ArrayRef<c10::IValue> arguments) {
  const at::Tensor& input = arguments[0].toTensor();
  const c10::IValue& type = arguments.back();
  if (!is_small_row(input, kElementsPerThread) || input.dim() > 64 ||
      (!type.isNone() && type.toScalarType() != at::kFloat)) {
    return std::nullopt;
  }
  const auto summed = dimensions_in(arguments[1], input.dim());
  if (!summed) {
    return std::nullopt;
  }

  const bool keeps_dimensions = arguments.size() == 4 && arguments[2].toBool();
  SumShape shape{.outer = 1, .summed = 1, .inner = 1};
  at::DimVector sizes;
  for (int64_t i = 0; i < input.dim(); ++i) {
    const int64_t size = input.size(i);
    if (!summed->test(i)) {
      (shape.summed == 1 ? shape.outer : shape.inner) *= size;
      sizes.push_back(size);
      continue;
    }
    if (shape.inner > 1 && size > 1) {
      return std::nullopt;  // the summed dimensions are not neighbours
    }
    shape.summed *= size;
    if (keeps_dimensions) {
      sizes.push_back(1);
    }
  }

  const auto run = [shape](Addresses tensors) {
    sum_over_middle(shape, tensors[0],
                    kIsMean ? static_cast<double>(shape.summed) : 1,
                    tensors[1]);
  };
  return Routine{.results = {sizes}, .run = run};
}

std::optional<Routine> squared_error(c10::ArrayRef<c10::IValue> arguments) {
  const at::Tensor& input = arguments[0].toTensor();
  const at::Tensor& target = arguments[1].toTensor();
  if (!is_small_row(input, kElementsPerThread) ||
      !is_small_row(target, kElementsPerThread) ||
      input.sizes() != target.sizes() ||
      arguments[2].toInt() != at::Reduction::Mean) {
    return std::nullopt;
  }

  const auto run = [count = input.numel()](Addresses tensors) {
    const double sum = sum_of_squared_differences(
        {tensors[0], tensors[0] + count}, tensors[1]);
    *tensors[2] = static_cast<float>(sum / static_cast<double>(count));
  };
  return Routine{.results = {at::DimVector()}, .run = run};
}

}  // namespace

void register_reductions(torch::Library& above_cpu) {
  namespace ops = at::_ops;
  add_routine<ops::sum, reduction<false>>(above_cpu);
  add_routine<ops::sum_dim_IntList, reduction<false>>(above_cpu);
  add_routine<ops::mean, reduction<true>>(above_cpu);
  add_routine<ops::mean_dim, reduction<true>>(above_cpu);
  add_routine<ops::mse_loss, squared_error>(above_cpu);
}

}  // namespace levin::detail
