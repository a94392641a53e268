// Most of LibTorch's kernels keep small work on the calling thread. The
// operators listed here wake every thread however small their input is, so this
// file runs them on one thread for small inputs.
#include <ATen/ops/_log_softmax_backward_data_ops.h>
#include <ATen/ops/_log_softmax_ops.h>
#include <ATen/ops/_softmax_backward_data_ops.h>
#include <ATen/ops/_softmax_ops.h>
#include <ATen/ops/nll_loss_backward_ops.h>
#include <torch/library.h>

#include <levin/runtime/kernels/kernels.h>
#include <levin/support/threads.h>

namespace levin::detail {
namespace {

// An exponential costs several times what plain arithmetic does.
constexpr int64_t kFewExponentials = kFewElements / 4;

template <typename Argument>
bool has_few_elements(const Argument& argument) {
  if constexpr (std::is_same_v<Argument, at::Tensor>) {
    return argument.numel() < kFewExponentials;
  } else {
    return true;
  }
}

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

template <typename... Operators>
void keep_small_on_one_thread(torch::Library& library) {
  (library.impl(Operators::name, TORCH_FN(SmallOnOneThread<Operators>::call)),
   ...);
}

}  // namespace

void register_small_operations(torch::Library& above_cpu) {
  namespace ops = at::_ops;
  keep_small_on_one_thread<ops::_softmax, ops::_softmax_backward_data,
                           ops::_log_softmax, ops::_log_softmax_backward_data,
                           ops::nll_loss_backward>(above_cpu);
}

}  // namespace levin::detail
