// Puts routines into the dispatcher.
#pragma once

#include <array>
#include <tuple>

#include <torch/library.h>

#include <levin/runtime/kernels/kernels.h>
#include <levin/runtime/kernels/routine.h>

namespace levin::detail {

/// Whether it has float32 elements, and they mean what they say.
bool is_real_float32(const at::Tensor& tensor);

/// Whether a routine can work on the tensor as a row of float32 numbers.
bool is_small_row(const at::Tensor& tensor, int64_t most_elements);

/// Makes find_routine() know the operator.
void list_routine(c10::OperatorName name, RoutineMaker make);

c10::SmallVector<at::Tensor, 3> run_routine(
    const Routine& routine, c10::ArrayRef<c10::IValue> arguments);

template <typename Operator, typename Signature = typename Operator::schema>
struct Routed;

template <typename Operator, typename Result, typename... Arguments>
struct Routed<Operator, Result(Arguments...)> {
  static Result to_stock(c10::DispatchKeySet keys, Arguments... arguments) {
    return Operator::redispatch(stock(keys),
                                std::forward<Arguments>(arguments)...);
  }

  template <RoutineMaker kMake, auto kOtherwise>
  static Result to_routine(c10::DispatchKeySet keys, Arguments... arguments) {
    if (tuning_for(keys) != nullptr) {
      const std::array<c10::IValue, sizeof...(Arguments)> boxed{arguments...};
      if (const auto routine = kMake(boxed)) {
        return unpacked(run_routine(*routine, boxed));
      }
    }
    return kOtherwise(keys, std::forward<Arguments>(arguments)...);
  }

  static Result unpacked(c10::SmallVector<at::Tensor, 3> tensors) {
    if constexpr (std::is_same_v<Result, at::Tensor>) {
      return std::move(tensors[0]);
    } else {
      Result result;
      auto* next = tensors.begin();
      std::apply([&](auto&... part) { ((part = std::move(*next++)), ...); },
                 result);
      return result;
    }
  }
};

/// `kOtherwise` takes the calls for which there is no routine.
template <typename Operator, RoutineMaker kMake,
          auto kOtherwise = &Routed<Operator>::to_stock>
void add_routine(torch::Library& above_cpu) {
  c10::OperatorName name(Operator::name, Operator::overload_name);
  above_cpu.impl(
      c10::toString(name).c_str(),
      TORCH_FN((Routed<Operator>::template to_routine<kMake, kOtherwise>)));
  list_routine(std::move(name), kMake);
}

}  // namespace levin::detail
