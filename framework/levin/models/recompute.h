// Activations that are computed again in the backward pass, to save memory.
#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <c10/util/FunctionRef.h>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace torch::nn {
class Module;
}

namespace levin {
namespace detail {

using RunAgain = std::function<void(std::span<const at::Tensor> inputs)>;

/// Calls `first`, and drops the tensors that autograd saves meanwhile. When it
/// needs one, `again` must repeat the work, on stand-ins for the inputs. A
/// `module` gets the modes of the first call back for that.
LEVIN_API void run_recomputed(const std::vector<at::Tensor>& inputs,
                              c10::function_ref<void()> first, RunAgain again,
                              torch::nn::Module* module = nullptr);

template <typename Function, typename... Inputs>
auto call_or_forward(Function& function, const Inputs&... inputs) {
  if constexpr (requires { function->forward(inputs...); }) {
    return function->forward(inputs...);
  } else {
    return function(inputs...);
  }
}

}  // namespace detail

/// Returns function(inputs...), or for a module its forward(inputs...), but
/// keeps none of the activations inside it. The backward pass calls a copy of
/// `function` once more, so a lambda must not refer to local variables.
template <typename Function, std::convertible_to<at::Tensor>... Inputs>
auto recomputed(Function function, const Inputs&... inputs) {
  const auto again = [function](std::span<const at::Tensor> given) mutable {
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      detail::call_or_forward(function, given[kIndex]...);
    }(std::index_sequence_for<Inputs...>());
  };

  torch::nn::Module* module = nullptr;
  if constexpr (requires { module = &*function; }) {
    module = &*function;
  }

  std::optional<decltype(detail::call_or_forward(function, inputs...))> result;
  detail::run_recomputed(
      {inputs...},
      [&] { result.emplace(detail::call_or_forward(function, inputs...)); },
      again, module);
  return std::move(result).value();
}

}  // namespace levin
