#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <levin/core/error.h>
#include <levin/core/tensors.h>

namespace levin {

/// What a network's forward() may return, besides one tensor or a vector.
struct NetworkOutput {
  /// One tensor for each head or sub-discriminator.
  std::vector<at::Tensor> outputs{};

  /// For each of them, the inner activations that feature matching compares.
  std::vector<std::vector<at::Tensor>> features{};
};

/// A function of a tensor that a module offers to plugins by name.
using Function = std::function<at::Tensor(const at::Tensor&)>;

/// A submodule as plugins see it, which spares them torch::nn's headers.
struct Network {
  /// `condition` is undefined unless the caller has one.
  std::function<NetworkOutput(const at::Tensor& input,
                              const at::Tensor& condition)>
      forward{};
  NamedTensors parameters{};
  NamedTensors buffers{};

  /// Wraps a module whose forward() takes the input, and perhaps a condition.
  /// `module` is a holder such as torch::nn::Sequential, or a shared_ptr.
  template <typename Module>
  static Network of(const Module& module);
};

namespace detail {

inline NetworkOutput as_network_output(NetworkOutput output) {
  return output;
}

inline NetworkOutput as_network_output(at::Tensor output) {
  return {.outputs = {std::move(output)}};
}

inline NetworkOutput as_network_output(std::vector<at::Tensor> outputs) {
  return {.outputs = std::move(outputs)};
}

}  // namespace detail

template <typename Module>
Network Network::of(const Module& module) {
  const auto forward = [module](const at::Tensor& input,
                                const at::Tensor& condition) -> NetworkOutput {
    // A const holder would only give a const module.
    auto callable = module;  // NOLINT(performance-unnecessary-copy-*)
    if (condition.defined()) {
      if constexpr (requires { callable->forward(input, condition); }) {
        return detail::as_network_output(callable->forward(input, condition));
      }
      throw Error("there is a condition, but " + module->name() +
                  "::forward does not take two tensors");
    }
    if constexpr (requires { callable->forward(input); }) {
      return detail::as_network_output(callable->forward(input));
    }
    throw Error("there is no condition, but " + module->name() +
                "::forward does not take a single tensor");
  };
  return {.forward = forward,
          .parameters = detail::only_defined(module->named_parameters()),
          .buffers = detail::only_defined(module->named_buffers())};
}

}  // namespace levin
