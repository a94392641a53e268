// Routines for softmax and the negative log-likelihood.
#include <algorithm>

#include <ATen/core/Reduction.h>
#include <ATen/ops/_log_softmax_backward_data_ops.h>
#include <ATen/ops/_log_softmax_ops.h>
#include <ATen/ops/_softmax_backward_data_ops.h>
#include <ATen/ops/_softmax_ops.h>
#include <ATen/ops/nll_loss_backward_ops.h>
#include <ATen/ops/nll_loss_forward_ops.h>

#include <levin/runtime/kernels/add_routine.h>
#include <levin/runtime/loops/softmax.h>
#include <levin/support/threads.h>

namespace levin::detail {
namespace {

// An exponential costs several times what plain arithmetic does.
constexpr int64_t kFewExponentials = kFewElements / 4;

template <typename Argument>
bool has_few_elements(const Argument& argument) {
  if constexpr (std::is_same_v<Argument, at::Tensor>) {
    return argument.numel() <= kFewExponentials;
  } else {
    return true;
  }
}

/// Unlike most of LibTorch's kernels, these wake every thread however small
/// their input is.
template <typename Operator, typename Signature = typename Operator::schema>
struct SmallOnOneThread;

template <typename Operator, typename Result, typename... Arguments>
struct SmallOnOneThread<Operator, Result(Arguments...)> {
  static Result call(c10::DispatchKeySet keys, Arguments... arguments) {
    const OneThreadGuard one_thread(tuning_for(keys) != nullptr &&
                                    (has_few_elements(arguments) && ...));
    return Operator::redispatch(stock(keys),
                                std::forward<Arguments>(arguments)...);
  }
};

std::optional<Rows> rows_along(const at::Tensor& tensor, int64_t dimension) {
  if (!is_small_row(tensor, kFewExponentials) || tensor.dim() == 0 ||
      (dimension != -1 && dimension != tensor.dim() - 1)) {
    return std::nullopt;
  }
  return Rows{tensor.numel() / tensor.size(-1), tensor.size(-1)};
}

/// The arguments are (input, dim, half_to_float).
template <auto kLoop>
std::optional<Routine> normalization(c10::ArrayRef<c10::IValue> arguments) {
  const at::Tensor& input = arguments[0].toTensor();
  const auto rows = rows_along(input, arguments[1].toInt());
  if (!rows || arguments[2].toBool()) {
    return std::nullopt;
  }
  const auto run = [rows = *rows](Addresses tensors) {
    kLoop(rows, tensors[0], tensors[1]);
  };
  return Routine{.results = {at::DimVector(input.sizes())}, .run = run};
}

/// The arguments are (gradient, output, dim, the input's dtype).
template <auto kLoop>
std::optional<Routine> normalization_backward(
    c10::ArrayRef<c10::IValue> arguments) {
  const at::Tensor& gradient = arguments[0].toTensor();
  const at::Tensor& output = arguments[1].toTensor();
  const auto rows = rows_along(output, arguments[2].toInt());
  if (!rows || !is_small_row(gradient, kFewExponentials) ||
      gradient.sizes() != output.sizes() ||
      arguments[3].toScalarType() != at::kFloat) {
    return std::nullopt;
  }
  const auto run = [rows = *rows](Addresses tensors) {
    kLoop(rows, tensors[0], tensors[1], tensors[2]);
  };
  return Routine{.results = {at::DimVector(output.sizes())}, .run = run};
}

/// A mean negative log-likelihood without class weights.
struct Likelihood {
  Rows rows;
  int64_t target_stride;
  int64_t ignored_class;

  /// The arguments are (input, target, weight, reduction, ignore_index).
  static std::optional<Likelihood> of(c10::ArrayRef<c10::IValue> arguments) {
    const at::Tensor& input = arguments[0].toTensor();
    const at::Tensor& target = arguments[1].toTensor();
    const bool has_weights =
        arguments[2].isTensor() && arguments[2].toTensor().defined();
    if (!is_small_row(input, kFewElements) || input.dim() != 2 ||
        target.scalar_type() != at::kLong ||
        !target.sizes().equals({input.size(0)}) || has_weights ||
        arguments[3].toInt() != at::Reduction::Mean) {
      return std::nullopt;
    }
    return Likelihood{.rows = {input.size(0), input.size(1)},
                      .target_stride = target.stride(0),
                      .ignored_class = arguments[4].toSymInt().expect_int()};
  }

  /// Calls `visit` with the position of each target that counts.
  template <typename Visit>
  void for_each_target(const int64_t* targets, const Visit& visit) const {
    for (int64_t row = 0; row < rows.count; ++row) {
      const int64_t target = targets[row * target_stride];
      if (target != ignored_class) {
        TORCH_CHECK_INDEX(target >= 0 && target < rows.length, "Target ",
                          target, " is out of bounds.");
        visit((row * rows.length) + target);
      }
    }
  }
};

std::optional<Routine> likelihood(c10::ArrayRef<c10::IValue> arguments) {
  const auto loss = Likelihood::of(arguments);
  if (!loss) {
    return std::nullopt;
  }
  const auto run = [loss = *loss](Addresses tensors) {
    double sum = 0;
    double count = 0;
    loss.for_each_target(tensors.as<int64_t>(1), [&](int64_t position) {
      sum -= tensors[0][position];
      count += 1;
    });
    *tensors[2] = static_cast<float>(sum / count);
    *tensors[3] = static_cast<float>(count);
  };
  return Routine{.results = {at::DimVector(), at::DimVector()}, .run = run};
}

/// The loss's gradient comes before the arguments, and the count after them.
std::optional<Routine> likelihood_backward(
    c10::ArrayRef<c10::IValue> arguments) {
  const auto loss = Likelihood::of(arguments.slice(1));
  if (!loss || !is_small_row(arguments.front().toTensor(), 1) ||
      !is_small_row(arguments.back().toTensor(), 1)) {
    return std::nullopt;
  }
  const auto run = [loss = *loss](Addresses tensors) {
    const float slope = -(*tensors[0] / *tensors[3]);
    std::fill_n(tensors[4], loss.rows.count * loss.rows.length, 0.0F);
    loss.for_each_target(tensors.as<int64_t>(2), [&](int64_t position) {
      tensors[4][position] = slope;
    });
  };
  return Routine{.results = {{loss->rows.count, loss->rows.length}},
                 .run = run};
}

template <typename Operator, RoutineMaker kMake>
void add_routine_or_one_thread(torch::Library& above_cpu) {
  add_routine<Operator, kMake, &SmallOnOneThread<Operator>::call>(above_cpu);
}

}  // namespace

void register_classification(torch::Library& above_cpu) {
  namespace ops = at::_ops;
  add_routine_or_one_thread<ops::_softmax, normalization<softmax_rows>>(
      above_cpu);
  add_routine_or_one_thread<ops::_log_softmax, normalization<log_softmax_rows>>(
      above_cpu);
  add_routine_or_one_thread<ops::_softmax_backward_data,
                            normalization_backward<softmax_rows_backward>>(
      above_cpu);
  add_routine_or_one_thread<ops::_log_softmax_backward_data,
                            normalization_backward<log_softmax_rows_backward>>(
      above_cpu);
  add_routine<ops::nll_loss_forward, likelihood>(above_cpu);
  add_routine_or_one_thread<ops::nll_loss_backward, likelihood_backward>(
      above_cpu);
}

}  // namespace levin::detail
