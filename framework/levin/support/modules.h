// Wrappers around torch::nn::Module, so that other files need not include its
// headers, which take half a minute to compile.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace torch::nn {
class Module;
}

namespace levin::detail {

LEVIN_API NamedTensors parameters_of(const torch::nn::Module& module);
LEVIN_API NamedTensors buffers_of(const torch::nn::Module& module);

/// The parameters, then the buffers: PyTorch's state_dict().
LEVIN_API NamedTensors weights_of(const torch::nn::Module& module);

/// Moves the module. A type applies to its floating-point tensors alone.
LEVIN_API void move_module(torch::nn::Module& module, at::Device device,
                           std::optional<at::ScalarType> type);

struct Submodule {
  std::string name;  // dotted; empty for the root
  std::string type;
  int depth;
  torch::nn::Module* module;
  bool is_training;
};

/// The module and all inside it, parents first.
std::vector<Submodule> submodules_of(torch::nn::Module& module);

/// Gives each of them the mode that its `is_training` says.
void set_modes(const std::vector<Submodule>& submodules);

/// The result says whether all of them are still there, in the modes that they
/// have now. `module` must outlive it.
std::function<bool()> watch_modes(torch::nn::Module& module);

/// Sets eval mode, and later puts back each submodule's own earlier mode.
class EvalModeGuard {
 public:
  explicit EvalModeGuard(torch::nn::Module& module);
  EvalModeGuard(const EvalModeGuard&) = delete;
  EvalModeGuard& operator=(const EvalModeGuard&) = delete;
  ~EvalModeGuard();

 private:
  std::vector<Submodule> before_;
};

}  // namespace levin::detail
