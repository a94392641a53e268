#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include <torch/nn/module.h>

#include <levin/train/trainable.h>

namespace levin {

/// A torch::nn::Module that a Trainer or a Stepper can train. See Trainable for
/// the steps and log(), and Hooks for the hooks.
class Module : public torch::nn::Module, public Trainable {
 public:
  torch::nn::Module& as_module() final { return *this; }

 protected:
  /// Offers a function of a tensor, which the config can then name.
  template <std::convertible_to<Function> Callable>
    requires(!torch::detail::is_module_holder<Callable>::value)
  void offer(std::string name, Callable function) {
    offer_function(std::move(name), std::move(function));
  }

  /// Offers a submodule, such as a critic, and registers it under the same name
  /// unless it is registered already.
  template <typename Submodule>
  std::shared_ptr<Submodule> offer(const std::string& name,
                                   std::shared_ptr<Submodule> submodule) {
    const auto registered = modules(/*include_self=*/false);
    if (std::find(registered.begin(), registered.end(), submodule) ==
        registered.end()) {
      register_module(name, submodule);
    }
    offer_network(name, [submodule] { return Network::of(submodule); });
    return submodule;
  }

  template <typename Submodule>
  std::shared_ptr<Submodule> offer(
      const std::string& name,
      const torch::nn::ModuleHolder<Submodule>& holder) {
    return offer(name, holder.ptr());
  }
};

}  // namespace levin
