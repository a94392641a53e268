#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <utility>

#include <torch/nn/module.h>

namespace levin {

/// Any module or function from a tensor to a tensor. Unlike
/// torch::nn::AnyModule, it can hold a Sequential.
struct AnyLayer {
  template <std::derived_from<torch::nn::Module> Impl>
  AnyLayer(const std::shared_ptr<Impl>& layer)
      : module(layer),
        forward([layer](const at::Tensor& x) { return layer->forward(x); }) {}

  template <typename Impl>
  AnyLayer(const torch::nn::ModuleHolder<Impl>& layer)
      : AnyLayer(layer.ptr()) {}

  template <typename Function>
    requires(!torch::detail::is_module_holder<Function>::value &&
             std::is_invocable_r_v<at::Tensor, Function, const at::Tensor&>)
  AnyLayer(Function function) : forward(std::move(function)) {}

  std::shared_ptr<torch::nn::Module> module;  // null for a function
  std::function<at::Tensor(const at::Tensor&)> forward;
};

}  // namespace levin
